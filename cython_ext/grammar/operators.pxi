# Rewrites ambiguous operator rules as lists.
#
# A rule such as `e: e "+" e | "-" e | e "!" | NUMBER` is the usual source of ambiguity. It would make the work for one
# token grow with the square of the text's length. Only the rule's language matters here, so it becomes:
#
#     e: operand | e "+" operand | e "!"
#     operand: "-" operand | NUMBER

cdef int untangle_operators(list rules) except -1:
    """Rewrites in place each rule `e` that has an alternative like `e "+" e`, which begins and ends with `e`, either
    directly or through an alternative like `e: sum`. Each such rule keeps its language, and a new rule for its operands
    is appended to `rules`. As in ir.py, rule i is the symbol i, and terminals are negative."""
    cdef Py_ssize_t owner
    # Maps a rule `e` to the set of rules, perhaps including `e`, that have an alternative of two or more symbols which
    # begins and ends with `e`.
    cdef dict owners = {}
    for owner in range(len(rules)):
        for symbols in rules[owner]:
            if len(symbols) > 1 and 0 <= symbols[0] < len(rules) and symbols[0] == symbols[len(symbols) - 1]:
                owners.setdefault(symbols[0], set()).add(owner)
    for rule, named in owners.items():
        alternatives = []
        # First inline the operators that have a rule of their own: with `sum: e "+" e`, `e: sum` becomes `e: e "+" e`.
        for symbols in rules[rule]:
            is_operator = len(symbols) == 1 and symbols[0] in named and symbols[0] != rule
            alternatives += rules[symbols[0]] if is_operator else [symbols]
        if any([len(symbols) > 1 and symbols[0] == rule == symbols[len(symbols) - 1] for symbols in alternatives]):
            _separate_operands(rules, rule, alternatives)
    return 0


cdef int _separate_operands(list rules, rule, list alternatives) except -1:
    operand = len(rules)
    lists, operands = [(operand,)], []
    for symbols in alternatives:
        last = len(symbols) - 1
        if last > 0 and symbols[last] == rule:
            symbols = (*symbols[:last], operand)
        (lists if symbols and symbols[0] == rule else operands).append(symbols)
    rules[rule] = lists
    rules.append(operands)
    return 0
