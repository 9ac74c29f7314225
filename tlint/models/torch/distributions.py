"""`torch.distributions`: sampling draws random numbers, and everything else is computed from the parameters."""

from __future__ import annotations

from tlint.gradients.starved import NEEDLESS_SAMPLE
from tlint.machine.instances import modelled_instance
from tlint.machine.machine import Machine
from tlint.machine.registry import Model, family, model
from tlint.tensors import hazards
from tlint.tensors.operands import derive, gather, operand
from tlint.values.kinds import NONE, Call, Instance, Unknown, Value, as_str
from tlint.values.trees import leaves
from tlint.vocabulary.transforms import Operand

DISTRIBUTION = "torch.distributions.Distribution"
TRANSFORM = "torch.distributions.Transform"
_ARGUMENTS = ("arguments",)
#: Their `rsample` fills a new, unbatched tensor with noise.
_FILL_NOISE = ("Normal", "LogNormal", "MultivariateNormal", "Laplace", "Exponential")
_HAVE_RSAMPLE = (*_FILL_NOISE, "Uniform", "Gamma", "Beta", "Dirichlet", "StudentT", "Cauchy", "HalfNormal", "Gumbel")
#: Their `sample` hands their parameters to the random operator.
_DRAW_FROM_PARAMETERS = ("Normal", "Categorical", "OneHotCategorical", "Bernoulli")
_TENSOR_ATTRIBUTES = ("mean", "mode", "variance", "stddev", "loc", "scale", "probs", "logits", "rate", "concentration")


def _build(vm: Machine, call: Call) -> Value:
    instance = modelled_instance(vm, call.name)
    _initialise(vm, call.with_positional([instance, *call.positional]))
    return instance


@family("torch.distributions")
def _find_class(name: str) -> Model | None:
    return _build if name.count(".") == 2 and name.rpartition(".")[2][:1].isupper() else None


@model(DISTRIBUTION, "__init__")
@model(TRANSFORM, "__init__")
def _initialise(vm: Machine, call: Call) -> Value:
    if isinstance(instance := call.at(0), Instance):
        instance.attributes[_ARGUMENTS] = vm.seq("tuple", call.values[1:])
    return NONE


def _kind(value: Value) -> str:
    """Return the name of the stock distribution that does the work, or nothing."""
    if not isinstance(value, Instance) or value.cls.members:
        return ""
    name = value.cls.name.rpartition(".")[2]
    return _kind(next(iter(leaves(value.attributes[_ARGUMENTS])), NONE)) if name == "Independent" else name


def _parameters(value: Value) -> list[Value]:
    if not isinstance(value, Instance):
        return [value]
    return [each for part in leaves(value.attributes.get(_ARGUMENTS, NONE)) for each in _parameters(part)]


@model(DISTRIBUTION, "log_prob cdf icdf entropy")
@model(TRANSFORM, "_call _inverse log_abs_det_jacobian")
def _compute(vm: Machine, call: Call) -> Value:
    return derive(
        vm, gather(vm, *(each for value in call.values for each in _parameters(value))), call.member, None, "float"
    )


@model("torch.distributions", "kl_divergence kl.kl_divergence")
def _divergence(vm: Machine, call: Call) -> Value:
    parameters = [each for value in call.values for each in _parameters(value)]
    inputs = gather(vm, *parameters)
    if vm.stack and {_kind(each) for each in call.values} in ({"Categorical"}, {"Bernoulli"}):  # They assign by a mask.
        inputs = hazards.limited(vm, call.member, frozenset({"no_vmap"}), parameters, inputs, call.member)
    return derive(vm, inputs, call.member, None, "float")


@model(DISTRIBUTION, "sample rsample")
def _sample(vm: Machine, call: Call) -> Value:
    source = call.at(0)
    if call.member == "sample" and isinstance(source, Instance) and source.cls.members:
        with vm.setting(grad_enabled=False):
            return vm.call(vm.attribute(source, "rsample"), call.with_positional(call.positional[1:]))
    parameters, kind = _parameters(source), _kind(source)
    target = Operand() if call.member == "rsample" and kind in _FILL_NOISE else None
    chances = operand(vm, *parameters) if call.member == "sample" and kind in _DRAW_FROM_PARAMETERS else None
    inputs = hazards.draw(vm, f".{call.member}()", gather(vm, *parameters), target, chances)
    op = NEEDLESS_SAMPLE if call.member == "sample" and kind in _HAVE_RSAMPLE else call.member
    return derive(vm, inputs, op, is_flat=call.member == "sample")


@model(DISTRIBUTION, "expand")
def _expand(vm: Machine, call: Call) -> Value:
    return call.at(0)


@model(DISTRIBUTION, "__getattr__")
def _getattr(vm: Machine, call: Call) -> Value:
    name = as_str(call.at(1))
    if name in _TENSOR_ATTRIBUTES:
        return _compute(vm, call)
    return Unknown(f"`.{name}` of a distribution")


@model(TRANSFORM, "__call__")
def _transform(vm: Machine, call: Call) -> Value:
    return vm.invoke(vm.attribute(call.at(0), "_call"), call.at(1))
