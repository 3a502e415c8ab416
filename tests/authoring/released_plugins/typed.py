# typed.py
import pmlbench


@pmlbench.register("typed")
class Typed(pmlbench.DeepMethod):
    head_lr: float = 0.5
    token_scale: float = 2.0


@pmlbench.register("untyped")
class Untyped(pmlbench.DeepMethod):
    head_lr = 0.5
