"""What the back ends of servers share: the operator's settings, clients' grammars, and one request's matcher."""
