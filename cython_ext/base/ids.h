// Each kind of id has a type of its own, which the core declares as `ctypedef int StateId "ID(State)"`.
//
// In a real build every id is a plain int. `make lint` defines CFGDECODE_CHECK_IDS, under which an id still converts
// to and from int, but passing one kind of id where another is wanted does not compile.
#pragma once

#ifdef CFGDECODE_CHECK_IDS

#include <type_traits>

template <class Kind> struct Id {
    int number;

    Id() = default;
    constexpr Id(int number) : number(number) {}
    constexpr operator int() const { return number; }
    Id &operator+=(int step) { return number += step, *this; }
    Id &operator-=(int step) { return number -= step, *this; }
};

template <class One, class Other> using IfDifferent = std::enable_if_t<!std::is_same_v<One, Other>, bool>;
template <class One, class Other> IfDifferent<One, Other> operator==(Id<One>, Id<Other>) = delete;
template <class One, class Other> IfDifferent<One, Other> operator!=(Id<One>, Id<Other>) = delete;

#define ID(kind) Id<struct kind##Kind>

#else
#define ID(kind) int
#endif
