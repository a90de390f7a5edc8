# Text whose last line is indented by so many columns. Lark's Indenter measures its newline terminal in this way, so
# the LALR lexer makes a COLUMN the spelling of that terminal.

cdef StateId column_state(Regexes regexes, ColumnRange wanted, int indentation) except -1 nogil:
    """All that is too deep is one state."""
    return regexes.make(COLUMN, regexes.column_ranges.intern(wanted), min(indentation, wanted.most + 1), 0)


cdef StateId derive_column(Regexes regexes, Column column, int code) except -1 nogil:
    cdef ColumnRange wanted = regexes.column_ranges[column.wanted]
    if code == c"\t" and wanted.least:  # A least column is only asked of an ending, and that is written with spaces.
        return DEAD
    if code == c"\n":
        column.indentation = 0
    elif column.indentation != NO_LINE_BREAK:
        column.indentation += 1 if code == c" " else wanted.tab_width if code == c"\t" else 0
    return column_state(regexes, wanted, column.indentation)


cdef int chars_to_column(Regexes regexes, Column column) noexcept nogil:
    cdef ColumnRange wanted = regexes.column_ranges[column.wanted]
    if not 0 <= column.indentation <= wanted.most:
        return 1 + wanted.least  # It takes a new line.
    return max(wanted.least - column.indentation, 0)


cdef inline bint counts_columns(Regexes regexes, StateId lexeme) noexcept nogil:
    return regexes.nodes[regexes.nodes[lexeme].fields.lexeme.spelling].kind == COLUMN


cdef inline int indentation_of(Regexes regexes, StateId lexeme) noexcept nogil:
    if not counts_columns(regexes, lexeme):
        return NO_LINE_BREAK
    return regexes.nodes[regexes.nodes[lexeme].fields.lexeme.spelling].fields.column.indentation
