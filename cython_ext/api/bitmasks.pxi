# Checks the caller's bitmask arrays, and applies a bitmask to scores. The rest of the core trusts these checks.

cimport numpy as cnp

cnp.import_array()

ctypedef fused ScoreBits:
    uint16_t
    uint32_t
    uint64_t


cdef cnp.ndarray as_bitmask(bitmask, int words):
    """Returns a NumPy array or a CPU tensor as a NumPy array that shares its memory. Raises unless it is a writable
    int32 array of the shape [batch, `words` or more], with contiguous rows that do not overlap."""
    if not cnp.PyArray_Check(bitmask):
        bitmask = view_of_tensor(bitmask)
    cdef cnp.ndarray array = <cnp.ndarray>bitmask
    if cnp.PyArray_ITEMSIZE(array) != 4 or not cnp.PyArray_ISSIGNED(array) or not cnp.PyArray_ISNOTSWAPPED(array):
        raise ArgumentTypeError(f"a bitmask must be int32; got {bitmask.dtype}")
    if cnp.PyArray_NDIM(array) != 2 or cnp.PyArray_DIM(array, 1) < words:
        raise ArgumentError(f"a bitmask must have the shape [batch, {words} or more]; got {list(bitmask.shape)}")
    if cnp.PyArray_STRIDE(array, 1) != 4 and cnp.PyArray_DIM(array, 1) > 1 or not cnp.PyArray_ISALIGNED(array):
        raise ArgumentError(f"each row of a bitmask must be contiguous and aligned; its strides are {bitmask.strides}")
    if cnp.PyArray_DIM(array, 0) > 1 and abs(cnp.PyArray_STRIDE(array, 0)) < 4 * cnp.PyArray_DIM(array, 1):
        raise ArgumentError(f"the rows of a bitmask must not share memory; its strides are {bitmask.strides}")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ArgumentError("the bitmask is read-only")
    return array


cdef view_of_tensor(tensor):
    if not hasattr(tensor, "numpy") or not hasattr(tensor, "is_cpu"):
        raise ArgumentTypeError(f"a bitmask must be a NumPy array or a torch tensor; got {type(tensor).__name__}")
    try:
        array = tensor.numpy()
    except (TypeError, RuntimeError) as error:
        raise ArgumentTypeError(f"a bitmask must be a dense int32 tensor on the CPU: {error}") from None
    if not cnp.PyArray_Check(array):
        raise ArgumentTypeError(f"a bitmask's numpy() gave a {type(array).__name__}")
    return array


cdef uint32_t* row_of(cnp.ndarray bitmask, Py_ssize_t row) except NULL:
    if not 0 <= row < cnp.PyArray_DIM(bitmask, 0):
        raise ArgumentError(f"row {row} is not among the bitmask's {cnp.PyArray_DIM(bitmask, 0)}")
    return <uint32_t*>(cnp.PyArray_BYTES(bitmask) + row * cnp.PyArray_STRIDE(bitmask, 0))


def apply_bitmask(cnp.ndarray scores not None, bitmask, uint64_t banned):
    """Overwrites with `banned` each score whose bit in the bitmask is 0, or that has no bit because the bitmask's rows
    are too short. `banned` is the bit pattern of minus infinity in the scores' type.

    Returns the indexes of the rows in which every score is then minus infinity.
    """
    cdef cnp.ndarray array = as_bitmask(bitmask, 0)
    cdef Py_ssize_t row, size = cnp.PyArray_ITEMSIZE(scores)
    if cnp.PyArray_NDIM(scores) != 2 or not cnp.PyArray_ISCARRAY(scores) or not cnp.PyArray_ISNUMBER(scores):
        raise ArgumentError("scores must be a writable, contiguous array of numbers, [batch, tokens]")
    if size not in (2, 4, 8) or cnp.PyArray_DIM(scores, 0) != cnp.PyArray_DIM(array, 0):
        raise ArgumentError("scores must have 16, 32 or 64 bits, and as many rows as the bitmask")
    cdef Py_ssize_t width = cnp.PyArray_DIM(scores, 1), words = cnp.PyArray_DIM(array, 1)
    cdef char* values
    emptied = []
    for row in range(cnp.PyArray_DIM(scores, 0)):
        values = cnp.PyArray_BYTES(scores) + row * width * size
        if size == 2:
            left = ban(<uint16_t*>values, width, row_of(array, row), words, <uint16_t>banned)
        elif size == 4:
            left = ban(<uint32_t*>values, width, row_of(array, row), words, <uint32_t>banned)
        else:
            left = ban(<uint64_t*>values, width, row_of(array, row), words, banned)
        if not left:
            emptied.append(row)
    return emptied


cdef bint ban(ScoreBits* scores, Py_ssize_t width, const uint32_t* mask, Py_ssize_t words, ScoreBits banned) noexcept:
    cdef ScoreBits[32] kept
    cdef ScoreBits* block
    cdef Py_ssize_t word, i
    cdef uint32_t bits
    for word in range(width // 32):
        block, bits = scores + 32 * word, mask[word] if word < words else 0
        if count_bits(bits) > 16:  # Visit the banned bits or the allowed ones, whichever are fewer.
            bits = ~bits
            while bits:
                block[lowest_bit(bits)], bits = banned, bits & bits - 1
            continue
        if bits:
            memcpy(kept, block, sizeof(kept))
        for i in range(32):
            block[i] = banned
        while bits:
            i, bits = lowest_bit(bits), bits & bits - 1
            block[i] = kept[i]
    for i in range(width - width % 32, width):
        if i // 32 >= words or not mask[i // 32] >> (i & 31) & 1:
            scores[i] = banned
    for word in range(min(words, (width + 31) // 32)):
        if mask[word]:
            for i in range(32 * word, min(32 * word + 32, width)):
                if scores[i] != banned:
                    return True
    return False
