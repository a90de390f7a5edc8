import os

# A developer's environment may turn LangSmith on, which would be sent every test's messages. It reads these only once.
for name in "LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2":
    os.environ.pop(name, None)
