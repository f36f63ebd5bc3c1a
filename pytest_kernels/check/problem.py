"""Makes the inputs of one case of an op, and checks its outputs against the reference."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from pytest_kernels.check import users_check
from pytest_kernels.check.arrays import broadcast, by_field, numeric
from pytest_kernels.check.default_bound import Bound, default_bound
from pytest_kernels.check.formats import Array, DType, format_of, is_integer
from pytest_kernels.check.intervals import Allowance, has_wrong
from pytest_kernels.check.mismatch import Comparison, require_match, unwatched
from pytest_kernels.check.pointwise import is_pointwise
from pytest_kernels.check.reference import Reference
from pytest_kernels.check.sparse_inputs import SparseInputs, free_inputs, sparse_inputs
from pytest_kernels.check.tensors import Tensors
from pytest_kernels.check.tolerances import tolerance_of
from pytest_kernels.check.type_symptoms import in_other_encoding
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import KernelFault, SpecError, suggest
from pytest_kernels.spec import structs
from pytest_kernels.spec.call_by_name import parameters
from pytest_kernels.spec.definition import takes_everything
from pytest_kernels.spec.exploration import ORDINARY
from pytest_kernels.spec.op import Op, Tolerance, Tolerances

# A pointwise case with more elements than the first is computed in pieces of the second.
_LARGE, _PIECE = 1 << 22, 1 << 16


class Problem:
    """One case of an op. `axes` must already include the op's defaults.

    Each field of a struct counts as an output of its own, with a name such as `blocks.scale`.
    """

    hard_inputs = ORDINARY

    def __init__(
        self,
        op: Op,
        axes: Mapping[str, Any],
        target: Target,
        seed: int,
        replaced: Mapping[str, Array] | None = None,
    ) -> None:
        self._op = op
        self._axes, self._target, self._seed = axes, target, seed
        self._source = Tensors(op, axes, target, seed, replaced)
        self._received: Mapping[str, float] = {}
        # The kernel's outputs, once they have passed, if the reference cannot stand in for them.
        self._accepted: Mapping[str, Array] | None = None
        self.tensors = self._source.data
        self._written = {name: data for name, data in self.tensors.items() if data.is_output}
        self._outputs = {name: data for name, data in self._source.fields.items() if data.is_output}
        if not self._outputs:
            raise SpecError("the op has no `Out` or `InOut` tensor, so nothing could be checked")
        named = parameters(op.check) if op.check else {}
        # The tensors that `check` receives from the kernel, and the outputs in them.
        self._checked_tensors = [
            name for name in self._written if name in named or takes_everything([op.check])
        ]
        self.checked = {
            key for name in self._checked_tensors for key in self._written[name].fields(name)
        }
        self._check_compares = "expected" in named and not self._source.is_taken("expected")
        if op.check and not self.checked:
            choices = ", ".join(f"`{name}`" for name in self._written)
            raise SpecError(f"`check` has no parameter that names an output: {choices}")

    def flops(self) -> float | None:
        return float(self._call(self._op.flops, "flops")) if self._op.flops else None

    def receive(self, axes: Mapping[str, float]) -> None:
        """Make the reference use these float axes, rounded as the kernel received them."""
        if any(value != self._received.get(a, self._axes[a]) for a, value in axes.items()):
            vars(self).pop("expected", None)
        self._received = axes

    def probes(self, tolerance: Tolerances | None) -> Iterator[Probe]:
        """This case on further inputs, for each long sum that the default bound judges."""
        if self._op.bound:
            return
        free = free_inputs(self.tensors)
        dtypes = {name: data.dtype for name, data in self._outputs.items()}
        for name, dtype in dtypes.items():
            if is_integer(dtype) or name in self.checked or tolerance_of(name, tolerance, dtypes):
                continue
            reference = functools.partial(self._reference_of, name)
            for inputs in sparse_inputs(reference, format_of(dtype), free):
                try:
                    probe = Probe(self, name, inputs)
                except Exception:
                    # Another tensor's `init` cannot use these values, so nor need the kernel.
                    break
                yield probe

    def verify(self, outputs: Mapping[str, Array], tolerance: Tolerances | None) -> None:
        """Raise a `mismatch` unless every output is within its tolerance, and passes `check`."""
        actual = self._by_field(outputs)
        comparisons = [self._compare(name, actual[name], tolerance) for name in self.compared]
        try:
            require_match(comparisons)
        except KernelFault as fault:
            for each in comparisons:
                self._reference_of(each.name).require_repeatable()
            both = [each for each in comparisons if each.name in self.checked]
            if wrong := [each.name for each in both if each.has_wrong()]:
                hint = f"to let `check` alone judge `{wrong[0]}`, leave it out of the reference"
                fault.args = (f"{fault}\n  {hint}",)
            raise
        if rejection := self._rejection(actual):
            raise rejection
        if self.needs_kernel:
            self._accepted = actual

    @property
    def needs_kernel(self) -> bool:
        """Whether several outputs have no reference, so one can be varied only after `verify`."""
        return len(self.checked - self.expected.keys()) > 1

    def rejects_zeros(self, tolerance: Tolerances | None, but: Collection[str] = ()) -> set[str]:
        """The outputs that would be found wrong if they were all zero, less those in `but`."""
        with unwatched():
            return {
                name
                for name in self._outputs
                if name not in but and self._rejects_zeros_in(name, tolerance)
            }

    def nonzero(self, but: Collection[str] = ()) -> set[str]:
        """The outputs, less those in `but`, that have elements and are not known to be zero."""
        return {
            name
            for name, data in self._outputs.items()
            if name not in but
            and all(data.shape)
            and (
                name not in self.expected
                or self._compare(name, self._zeros(name), {name: Tolerance()}).has_wrong()
            )
        }

    def is_rounding_noise(self, name: str) -> bool:
        """Whether the default bound accepts zeros, as for a sum that should cancel."""
        if name not in self.expected or is_integer(self._outputs[name].dtype):
            return False
        return self._passes_by_default(name, self._zeros(name))

    def updates(self, tolerance: Tolerances | None, but: Collection[str] = ()) -> dict[str, bool]:
        """For each output that the kernel must change, whether leaving it would be found wrong.

        It covers only outputs with a stated `tolerance` or `bound`, less those in `but`.
        """
        found = {}
        with unwatched():
            for name in self.compared if tolerance or self._op.bound else ():
                initial = self._outputs[name].values
                if name in but or name in self.checked or initial is None:
                    continue
                if self._compare(name, initial, tolerance).has_wrong():
                    found[name] = True
                elif not self._passes_by_default(name, initial):
                    found[name] = False
        return found

    def _passes_by_default(self, name: str, actual: Array) -> bool:
        is_exact = is_integer(actual.dtype)
        allowance = Tolerance() if is_exact else self._default_bound(name, actual).allowed
        return not has_wrong(actual, self.expected[name], allowance)

    @functools.cached_property
    def expected(self) -> dict[str, Array]:
        """The reference's results: fp64 for floating-point outputs, else the output's own type.

        It may lack outputs that `check` receives.
        """
        if self._is_in_pieces:
            return self._joined(lambda piece: piece.expected)
        results = self._reference({})
        return {name: self._as_expected(name, result) for name, result in results.items()}

    def results(self, replaced: Mapping[str, Array]) -> dict[str, Array] | None:
        """`expected` for other values of some inputs, or None if the reference fails on them."""
        try:
            results = self._reference({name: each.copy() for name, each in replaced.items()})
            return {name: self._as_expected(name, results[name]) for name in self.expected}
        except Exception:
            return None

    @functools.cached_property
    def compared(self) -> list[str]:
        """The outputs that are compared with the reference. `check` alone judges the others."""
        if self._check_compares:
            return [name for name in self.expected if name not in self.checked]
        # A reference that returns every output gives only one of the right answers for an index.
        is_whole = len(self.expected) == len(self._outputs)
        return [
            name
            for name in self.expected
            if not (is_whole and name in self.checked and is_integer(self._outputs[name].dtype))
        ]

    @functools.cached_property
    def _is_in_pieces(self) -> bool:
        """Whether the case is large, and its reference's fp64 arrays need never exist in full."""
        first, *others = self.tensors.values()
        return (
            math.prod(first.shape) > _LARGE
            and all(each.shape == first.shape for each in others)
            and not any(structs.is_struct(each.dtype) for each in self.tensors.values())
            and self._op.check is None
            and self._is_pointwise(self._op.reference, "reference")
        )

    def _is_pointwise(self, function: Any, role: str, *others: str) -> bool:
        names = [*self._inputs(), *others]
        return is_pointwise(
            function, lambda tensor: self._call(function, role, **dict.fromkeys(names, tensor))
        )

    def _piece(self, start: int) -> Problem:
        size = math.prod(next(iter(self.tensors.values())).shape)
        piece = copy.copy(self)
        for cached in ("expected", "compared", "_stated_bounds"):
            vars(piece).pop(cached, None)
        part = slice(start, min(start + _PIECE, size))
        piece._source = source = self._source.piece(part)
        piece.tensors, piece._is_in_pieces = source.data, False
        if known := vars(self).get("expected"):
            piece.expected = {name: each.reshape(-1)[part] for name, each in known.items()}
        piece._written = piece._outputs = {name: source.data[name] for name in self._outputs}
        return piece

    def _joined(self, of_piece: Callable[[Problem], Mapping[str, Array]]) -> dict[str, Array]:
        shape, whole = next(iter(self.tensors.values())).shape, dict[str, Array]()
        for start in range(0, math.prod(shape), _PIECE):
            piece = self._piece(start)
            for name, values in of_piece(piece).items():
                if name not in whole:
                    whole[name] = np.empty(shape, values.dtype)
                whole[name].reshape(-1)[start : start + _PIECE] = values
            self._source.is_undefined |= piece._source.is_undefined
        return whole

    def _call(self, function: Callable[..., Any], role: str, /, **extra: Any) -> Any:
        return self._source.call(function, role, **{**self._received, **extra})

    def _reference(self, replaced: Mapping[str, Array]) -> dict[str, Array]:
        reference = self._op.reference
        needed = [name for name in self._outputs if name not in self.checked]
        if reference is None:
            for name in needed:
                raise SpecError(
                    f"nothing checks the output `{name}`: the op has no `reference`, "
                    "and `check` has no parameter for it"
                )
            return {}
        return self._by_output(self._call(reference, "reference", **replaced), "reference", needed)

    def _by_output(self, result: Any, role: str, needed: Collection[str]) -> dict[str, Array]:
        found: dict[str, Any] = {}
        for name, value in self._by_tensor(result, role).items():
            if name not in self._written:
                hint = suggest(str(name), self._written)
                raise SpecError(f"`{role}` returns `{name}`, which is not an output{hint}")
            found.update(by_field(value, name, self._written[name].dtype, role))
        for name in needed:
            if name not in found:
                raise SpecError(f"`{role}` returns nothing for the output `{name}`")
        return {
            name: numeric(found[name], f"the `{role}` of `{name}`")
            for name in self._outputs
            if name in found
        }

    def _by_tensor(self, result: Any, role: str) -> Mapping[str, Any]:
        names = list(self._written)
        if isinstance(result, tuple) and {*names} <= {*getattr(result, "__match_args__", ())}:
            # This is a named tuple, such as `torch.topk` returns.
            return {name: getattr(result, name) for name in names}
        if isinstance(result, Mapping):
            is_struct = len(names) == 1 and structs.is_struct(self._written[names[0]].dtype)
            return {names[0]: result} if is_struct and list(result) != names else result
        unchecked = [name for name in names if name not in self._checked_tensors] or names
        if len(unchecked) > 1 or (len(names) > 1 and isinstance(result, tuple)):
            keys = ", ".join(names)
            raise SpecError(f"the op has several outputs, so `{role}` must return a dict of {keys}")
        return {unchecked[0]: result}

    def _by_field(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        return {
            key: values
            for name, data in self._written.items()
            for key, values in structs.split(name, outputs[name].reshape(data.shape)).items()
        }

    def _tensors_of(self, fields: Mapping[str, Array]) -> dict[str, Array]:
        """Join fields into the output tensors that they complete."""
        return {
            name: structs.join(name, data.dtype, data.shape, fields)
            for name, data in self._written.items()
            if data.fields(name).keys() <= fields.keys()
        }

    def _expected_argument(self) -> Any:
        """`expected` as callables receive it: read-only, and a dict for several outputs."""
        views = {name: np.broadcast_to(each, each.shape) for name, each in self.expected.items()}
        tensors = self._tensors_of(views)
        return tensors if len(self._written) > 1 else next(iter(tensors.values()), None)

    def _rejection(self, actual: Mapping[str, Array]) -> KernelFault | None:
        check, source = self._op.check, self._source
        if check is None:
            return None
        tensors = self._tensors_of(actual)
        extra = {name: source.widen(name, tensors[name], {}) for name in self._checked_tensors}
        initial = [name for name, data in self._written.items() if data.values is not None]
        provided = {"initial": {name: source.widened(name) for name in initial}}
        if self.expected:
            provided["expected"] = self._expected_argument()
        others = {name: value for name, value in provided.items() if not source.is_taken(name)}
        return users_check.rejection(
            lambda: self._call(check, "check", **extra, **others), self._checked_tensors
        )

    def _zeros(self, name: str) -> Array:
        return np.zeros(self._outputs[name].shape, self._outputs[name].dtype)

    def _rejects_zeros_in(self, name: str, tolerance: Tolerances | None) -> bool:
        # The default bound would measure the conditioning of every element.
        is_costly = self._is_in_pieces and not self._op.bound and self.hard_inputs == ORDINARY
        if is_costly and self._piece(0)._rejects_zeros_in(name, tolerance):
            return True
        if name in self.compared and self._compare(name, self._zeros(name), tolerance).has_wrong():
            return True
        if name not in self.checked or not all(self._outputs[name].shape):
            return False
        if accepted := self._accepted:
            # Zeros may be right, as for a flag, so then `check` need only reject another value.
            other = self._zeros(name) if accepted[name].any() else np.ones_like(accepted[name])
            return self._rejection({**accepted, name: other}) is not None
        # The other outputs are right if the reference gives them, so that this one is the cause.
        with np.errstate(all="ignore"):
            actual = {
                key: self.expected[key].astype(data.dtype)
                if key != name and key in self.expected
                else self._zeros(key)
                for key, data in self._outputs.items()
            }
        return self._rejection(actual) is not None

    def _as_expected(self, name: str, result: Array) -> Array:
        data = self._outputs[name]
        if result.shape != data.shape:
            if not (result.size == np.prod(data.shape) == 1):
                raise SpecError(
                    f"`reference` returns shape {result.shape} for `{name}`, "
                    f"which has shape {data.shape}"
                )
            result = result.reshape(data.shape)
        if is_integer(data.dtype):
            return _wrapped(result, data.dtype, name)
        return result.astype(np.float64, copy=False)

    def _compare(self, name: str, actual: Array, written: Tolerances | None) -> Comparison:
        data, expected = self._outputs[name], self.expected[name]
        dtypes = {key: each.dtype for key, each in self._outputs.items()}
        allowance: Allowance
        note = None
        if tolerance := tolerance_of(name, written, dtypes):
            allowance = tolerance
        elif is_integer(data.dtype):
            allowance = Tolerance()
        elif self._op.bound:
            allowance = self._stated_bounds[name]
        else:
            bound = self._default_bound(name, actual)
            allowance, note = bound.allowed, bound.note
        misread = functools.partial(self._misread, name)
        return Comparison(
            name, actual, expected, allowance, data.axis_names, data.tile, misread, note
        )

    @functools.cached_property
    def _stated_bounds(self) -> dict[str, Array]:
        assert self._op.bound
        if self._is_in_pieces and self._is_pointwise(self._op.bound, "bound", "expected"):
            return self._joined(lambda piece: piece._stated_bounds)
        result = self._call(self._op.bound, "bound", expected=self._expected_argument())
        floats = [name for name in self.compared if not is_integer(self._outputs[name].dtype)]
        bounds = {}
        for name, bound in self._by_output(result, "bound", floats).items():
            if (bound < 0).any():
                raise SpecError(f"the `bound` of `{name}` is negative")
            # NaN and Inf inputs make the bound non-finite, which must not let every value pass.
            finite = np.where(np.isfinite(bound), bound, 0)
            bounds[name] = broadcast(finite, self._outputs[name].shape, f"the `bound` of `{name}`")
        return bounds

    def _default_bound(self, name: str, actual: Array) -> Bound:
        return default_bound(actual, self._reference_of(name))

    def _reference_of(self, name: str) -> Reference:
        axes = {**self._axes, **self._received}
        return Reference(
            name=name,
            namespace=getattr(self._op.reference, "__globals__", {}),
            expected=self.expected[name],
            tensors=self._inputs(),
            scalars={axis: value for axis, value in axes.items() if isinstance(value, float)},
            widened=self._source.widened,
            rerun=functools.partial(self._rerun, name),
            redraw=lambda seed: Problem(self._op, self._axes, self._target, seed).expected[name],
        )

    def _inputs(self) -> dict[str, Array]:
        return {
            key: data.values for key, data in self._source.fields.items() if data.values is not None
        }

    def _misread(self, name: str) -> tuple[DType, Array] | None:
        inputs = self._inputs()
        recoded = {key: in_other_encoding(values) for key, values in inputs.items()}
        replaced = {key: values for key, values in recoded.items() if values is not None}
        result = self._rerun(name, replaced) if replaced else None
        return None if result is None else (inputs[next(iter(replaced))].dtype, result)

    def _rerun(self, name: str, replaced: Mapping[str, Array]) -> Array | None:
        try:
            return self._as_expected(name, self._reference(replaced)[name])
        except Exception:
            # A reference may fail on altered inputs. Skipping the probe only tightens the bound.
            return None


class Probe(Problem):
    """A case on sparse inputs, which asks only whether one output has lost a term."""

    def __init__(self, case: Problem, name: str, inputs: SparseInputs) -> None:
        super().__init__(inputs.put_into(case._op), case._axes, case._target, case._seed)
        self._name, self._sparse = name, inputs

    def verify(self, outputs: Mapping[str, Array], tolerance: Tolerances | None) -> None:
        require_match([self._compare(self._name, self._by_field(outputs)[self._name], None)])

    def explain(self, fault: KernelFault) -> KernelFault:
        """Say what the inputs were. No tolerance is suggested, since one would end the probing."""
        lines = [line for line in str(fault).splitlines() if not line.startswith("  would pass")]
        lines.append(f"  the case's own inputs pass, but here {self._sparse.describe()}")
        if fault.kind == "mismatch":
            lines.append("  the kernel probably loses or repeats a term")
        return KernelFault(fault.kind, "\n".join(lines), fault.lines)

    def _default_bound(self, name: str, actual: Array) -> Bound:
        # The kernel need not be accurate on inputs that its author did not choose.
        bound = self._sparse.bound(self.expected[name])
        if has_wrong(actual, self.expected[name], bound):
            usual = default_bound(
                actual, self._reference_of(name), amplification=2, on_average=False
            )
            bound = np.maximum(bound, usual.allowed)
        return Bound(bound)


def _wrapped(result: Array, dtype: DType, name: str) -> Array:
    """Convert a result to an integer type, wrapping it as a kernel's store would."""
    if not is_integer(result.dtype):
        result = result.astype(np.float64)
        unfit = ~np.isfinite(result) | (result != np.rint(result))
        if unfit.any():
            raise SpecError(
                f"`reference` returns {result[unfit][0]} for `{name}`, whose dtype is {dtype}; "
                "round it as the kernel should"
            )
        magnitude = (np.abs(result) % 2.0**64).astype(np.uint64)
        with np.errstate(over="ignore"):
            result = np.where(result < 0, -magnitude, magnitude)
    return result.astype(dtype)
