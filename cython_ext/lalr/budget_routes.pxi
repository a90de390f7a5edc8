# Chooses the route (see routes.pxi) that a token budget counts on. Its cost decides masks, so the route must depend
# only on the configuration. `Routes.route` cannot serve, because its search stops wherever an earlier search has been.
#
# Searching all the way from each configuration would be slow on a deep stack. So a route is made of *legs*. A leg leads
# to the first place between terminals that is nearer to the end (by estimates.pxi), and the route goes on as the one
# from that place does. After `[[1`, the legs end the number, write `]`, and write `]` again. So the route after `[[1]`
# is a part of the route after `[[1`, whichever of them was asked for first.
#
# A leg can lead to a dead end. Then one search goes all the way, and its route serves only the place where it began.

cdef struct Leg:
    Configuration origin
    int first_step  # the index of the leg's first step, in the list of the steps of all the legs


@cython.final
cdef class BudgetRoutes:
    cdef Regexes regexes
    cdef Routes routes  # runs the searches, and stores the steps of the routes
    # Both maps are keyed by configuration. `in_legs` has its route of legs, or IMPOSSIBLE or NOT_FOUND if the legs do
    # not reach the end. In that case, `in_one_search` has the result of the search that goes all the way.
    cdef Map[RouteId] in_legs, in_one_search

    def __init__(self, Routes routes):
        self.regexes, self.routes = routes.regexes, routes

    cdef size_t bytes(self) noexcept nogil:
        return self.in_legs.bytes() + self.in_one_search.bytes()

    cdef RouteId route(self, Configuration config) except -1 nogil:
        cdef StackStateId after
        # A token that leaves nothing of its terminal is charged the cost from inside that terminal, but the parser then
        # keeps only the configuration after it. The two must have the same route, or the text might not end in time.
        if config.terminal != BETWEEN and self.regexes.nodes[config.lexer.state].fields.lexeme.state == EMPTY:
            after = self.routes.stacks.indent_to(
                config.parser.stack_state, indentation_of(self.regexes, config.lexer.state), NULL
            )
            if after == NO_STACK_STATE:
                return IMPOSSIBLE
            config = between_lexemes(context_after_lexeme(self.regexes, config.lexer.state), after)
        cdef RouteId route = self.in_legs.get(key_of_config(config))
        if route == UNKNOWN:
            route = self._route_in_legs(config)
        return route if route >= AT_THE_END else self._route_in_one_search(config)

    cdef inline int cost(self, Configuration config) except -1 nogil:
        cdef RouteId route = self.route(config)
        return self.routes.routes[route].cost

    cdef int write(self, Configuration config, Vec[uint8_t]* text) except -1 nogil:
        cdef RouteId route = self.route(config)
        while route > AT_THE_END:
            self.routes.completions.write(self.routes.routes[route].piece, text)
            route = self.routes.routes[route].rest
        return 0

    cdef RouteId _route_in_legs(self, Configuration config) except -1 nogil:
        cdef Vec[ReachedConfiguration] steps
        cdef Vec[Leg] legs
        cdef RouteId route = UNKNOWN
        cdef int needed
        while route == UNKNOWN:
            legs.push(Leg(config, steps.size))
            needed = self.routes.estimates.terminals_needed(config.parser.stack_state)
            # From inside a terminal, the end of that terminal is already nearer to the end of the output.
            route = self._add_steps(config, plus(needed, config.terminal != BETWEEN), &steps)
            if route == UNKNOWN:
                config = steps.last().config
                route = self.in_legs.get(key_of_config(config))
        while legs.size:
            route = self._prepend(steps.view().skip(legs.last().first_step), route)
            steps.size = legs.last().first_step
            self.in_legs.put(key_of_config(legs.pop().origin), route)
        return route

    cdef RouteId _route_in_one_search(self, Configuration config) except -1 nogil:
        cdef Vec[ReachedConfiguration] steps
        cdef RouteId route = self.in_one_search.get(key_of_config(config))
        if route == UNKNOWN:
            route = self._add_steps(config, 0, &steps)
            route = self._prepend(steps.view(), route)
            self.in_one_search.put(key_of_config(config), route)
        return route

    cdef RouteId _add_steps(self, Configuration origin, int goal, Vec[ReachedConfiguration]* steps) except -2 nogil:
        """Searches from `origin` for the end of the output, or for a place that meets the goal (see `RouteSearch`), and
        appends the steps that lead there. Returns AT_THE_END for the end, and UNKNOWN for any other place. If it finds
        neither, it returns IMPOSSIBLE or NOT_FOUND."""
        cdef RouteSearch search
        cdef Vec[ReachedConfiguration] path
        search.is_for_budget, search.goal = True, goal
        if not self.routes.explore(&search, origin):
            return NOT_FOUND if search.queue.size else IMPOSSIBLE
        cdef int index = search.found
        while index:
            path.push(search.reached[index])
            index = search.reached[index].source
        path.reverse()
        steps.extend(path.view())
        return AT_THE_END if self.routes.may_end(search.reached[search.found].config, NULL) else UNKNOWN

    cdef RouteId _prepend(self, Span[ReachedConfiguration] steps, RouteId route) except -1 nogil:
        """Returns the route that takes the steps and then follows `route`. If that is no real route, it is returned."""
        cdef int i
        if route >= AT_THE_END:
            for i in reversed(range(steps.size)):
                route = self._add_route(steps[i], route)
        return route

    cdef RouteId _add_route(self, ReachedConfiguration step, RouteId rest) except -1 nogil:
        """Stores and returns the route that writes the completion of `step.piece`, and then follows `rest`.

        That text is tokenized together with the first token of `rest`, since the two may merge: a space and the name
        `a` are separate steps, but ` a` can be one token.
        """
        cdef Route route = self.routes.routes[rest]
        cdef Vec[uint8_t] text
        cdef Vec[TokenId] tokens
        cdef int cost
        if step.piece != EMPTY and route.cost < ENDLESS:
            self.routes.completions.write(step.piece, &text)
            if route.first_token != NO_TOKEN:
                text.extend(self.routes.completions.trie.bytes_of(route.first_token))
                route.cost -= 1
            cost = tokenize(self.routes.completions.trie, self.regexes.work, text.view(), tokens.view(), &tokens)
            route.cost, route.first_token = plus(cost, route.cost), tokens[0] if tokens.size else NO_TOKEN
        self.routes.routes.push(Route(route.cost, route.first_token, step.piece, step.config, rest))
        return self.routes.routes.size - 1
