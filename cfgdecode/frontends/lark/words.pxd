# The C types with which words.py is compiled.

cimport cython


@cython.locals(words=list, at=Py_ssize_t, start=Py_ssize_t, stop=Py_ssize_t)
cpdef list split_words(str text)


@cython.locals(after=Py_ssize_t)
cdef Py_ssize_t _start_of_word(str text, Py_ssize_t at) except -1


cdef Py_ssize_t _end_of_space(str text, Py_ssize_t at) except -1


@cython.locals(first=Py_UCS4, low=Py_UCS4, high=Py_UCS4, at=Py_ssize_t)
cdef Py_ssize_t _end_of_common_word(str text, Py_ssize_t start) except -1


cdef class Words:
    cdef readonly object source
    cdef readonly list list
    cdef object _offsets


# It refers to nothing that could refer back to it, so the garbage collector need not follow it.
@cython.no_gc
cdef class Place:
    cdef readonly object shown, word
    cdef readonly Words words
    cdef readonly Py_ssize_t start
