// A mutex whose wait can be broken off, so that a thread in line still hears Ctrl-C.
#pragma once

#include <chrono>
#include <mutex>
#include <new>

namespace cfgdecode {

class Lock {
    std::timed_mutex mutex;

  public:
    bool try_lock() { return mutex.try_lock(); }
    bool lock_within(int milliseconds) { return mutex.try_lock_for(std::chrono::milliseconds(milliseconds)); }
    void unlock() { mutex.unlock(); }

    // Only after a fork, in the child, where the holder does not exist.
    void forget_holder() { new (&mutex) std::timed_mutex; }
};

}  // namespace cfgdecode
