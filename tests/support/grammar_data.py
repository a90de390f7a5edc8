"""Any grammar as data and back, without the schema that holds such data in the product."""

from cfgdecode.grammar import Grammar, node_of
from cfgdecode.grammar.from_data import node_from_data
from cfgdecode.limits import one_call
from cfgdecode.serialization.writing import to_data


def grammar_to_data(grammar):
    return to_data(node_of(grammar))


@one_call
def grammar_from_data(data):
    return Grammar(node_from_data(data))
