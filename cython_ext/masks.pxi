# From a position to its flat set of tokens.
#
# A parser describes a mask as a recipe: a sorted list of (tokens, their price, the tokens that a guard takes from
# them). Positions that differ only in ways that no single token can see have the same recipe, and share the mask.

@cython.final
cdef class Masks:
    cdef TokenSets sets
    cdef Interner[Quad] recipes
    cdef Vec[int] recipe_of, mask_of  # of each position; UNKNOWN until asked for. The mask is the whole one.
    cdef Map cooked  # (recipe, slack) -> flat set

    def __init__(self, TokenSets sets):
        self.sets = sets

    cdef size_t bytes(self) noexcept nogil:
        return self.recipes.bytes() + self.recipe_of.bytes() + self.mask_of.bytes() + self.cooked.bytes()

    cdef void drop(self) noexcept nogil:
        self.recipes.release()
        self.recipe_of.release()
        self.mask_of.release()
        self.cooked.release()

    cdef inline int known_mask(self, int position) noexcept nogil:
        return self.mask_of[position] if position < self.mask_of.size else UNKNOWN

    cdef inline bint has_recipe(self, int position) noexcept nogil:
        return position < self.recipe_of.size and self.recipe_of[position] != UNKNOWN

    cdef int set_recipe(self, int position, Vec[Quad]* parts) except -1 nogil:
        parts.sort_unique()
        cdef int recipe = self.recipes.intern(parts.data, parts.size)
        self.recipe_of.pad(position + 1, UNKNOWN)
        self.recipe_of[position] = recipe
        return 0

    cdef int highest_price(self, int position) noexcept nogil:
        cdef const Quad* parts = self.recipes.items(self.recipe_of[position])
        cdef int i, most = 0
        for i in range(self.recipes.length(self.recipe_of[position])):
            most = max(most, plus(parts[i].b, self.sets.sets[parts[i].a].most))
        return most

    cdef int whole_mask(self, int position) except -1 nogil:
        cdef int mask = self.mask_within(position, ENDLESS)
        self.mask_of.pad(position + 1, UNKNOWN)
        self.mask_of[position] = mask
        return mask

    cdef int mask_within(self, int position, int slack) except -1 nogil:
        """The tokens whose price is at most `slack`, which is 0 or more."""
        cdef int i, part, recipe = self.recipe_of[position], mask = <int>self.cooked.get(pair(recipe, slack))
        if mask >= 0:
            return mask
        cdef const Quad* parts = self.recipes.items(recipe)
        cdef Vec[int64_t] kept
        for i in range(self.recipes.length(recipe)):
            part = self.sets.within(parts[i].a, slack - parts[i].b) if slack < ENDLESS else parts[i].a
            part = self.sets.without(part, parts[i].c)
            self.sets.flatten(part)  # Parts recur in other recipes.
            kept.push(pair(part, 0))
        mask = self.sets.unite(&kept)
        self.sets.flatten(mask)
        self.cooked.put(pair(recipe, slack), mask)
        return mask


cdef int add_to_recipe(Vec[Quad]* recipe, Vec[int64_t]* parts, int unwanted) except -1 nogil:
    """Empties `parts`."""
    cdef int64_t part
    while parts.size:
        part = parts.pop()
        recipe.push(quad(head(part), tail(part), unwanted, 0))
    return 0
