"""Stands in for SGLang's native kernels, which it imports even where its plain torch code runs. It computes nothing."""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*arguments, **keywords):
        raise NotImplementedError(f"sgl_kernel.{name} is not installed")

    return refuse
