"""A second device, simulated on the CPU. It shows where tensors are, not how fast they are.

It refuses what CUDA or MPS refuse: CPU tensors and generators mixed with its own, float64,
products of integer matrices, uneven pooling, and antialiased resizing of bytes or by a large
factor. Importing it changes torch for the whole process.
"""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
LARGEST_SCALE = 94  # what fits in the 48 kB of shared memory that CUDA's kernel has


class Backend(_DummyBackendModule):
    """Its random numbers are the CPU's."""

    manual_seed = staticmethod(torch.default_generator.manual_seed)

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


_setup_privateuseone_for_python_backend("sim", Backend())
DEVICE = torch.device("sim", 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=DEVICE, **layout
        )
        tensor.inner = inner
        return tensor

    def __repr__(self):
        return f"OnDevice({self.inner})"

    def tolist(self):
        return self.inner.tolist()

    def quantile(self, *arguments, **options):
        """Inside it, torch uses float64 on every device but MPS."""
        return OnDevice(self.inner.quantile(*arguments, **options))

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class Factories(TorchDispatchMode):
    """While it is active, `device=DEVICE` works."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if OnDevice in types or (
            kwargs and getattr(kwargs.get("device"), "type", None) == DEVICE.type
        ):
            return dispatch(operation, args, kwargs or {})
        return operation(*args, **kwargs or {})


def dispatch(operation, args, kwargs):
    leaves, structure = pytree.tree_flatten((args, kwargs))
    target, packet = kwargs.get("device"), operation.overloadpacket
    if packet is not aten.copy_ and packet is not aten._to_copy:
        placed = [args[0], *args[2:]] if packet in INDEXING else leaves  # CPU indices are allowed
        for value in placed:
            if type(value) in (torch.Tensor, torch.nn.Parameter) and value.dim() and not target:
                raise RuntimeError(f"{operation} got tensors on two devices.")
            if isinstance(value, torch.Generator):
                raise RuntimeError(f"{operation} got a generator of another device.")
    if packet in (aten._upsample_bilinear2d_aa, aten._upsample_bicubic2d_aa):
        scale = max(old / new for old, new in zip(args[0].shape[2:], args[1], strict=True))
        if scale > LARGEST_SCALE or not args[0].is_floating_point():
            raise RuntimeError(f"{operation} cannot resize {args[0].dtype} by {scale}.")
    if packet in (aten.mm, aten.bmm, aten.mv, aten.addmm) and not args[0].is_floating_point():
        raise RuntimeError(f"CUDA has no {operation} of integers.")
    if packet is aten._adaptive_avg_pool2d and args[0].shape[-1] % args[1][-1]:
        raise RuntimeError("MPS pools only sides that the output's side divides.")
    plain = [value.inner if isinstance(value, OnDevice) else value for value in leaves]
    plain_args, plain_kwargs = pytree.tree_unflatten(plain, structure)
    result = operation(*plain_args, **plain_kwargs | ({"device": "cpu"} if target else {}))
    if packet is aten.copy_:
        return args[0]
    if target and target.type == "cpu":
        return result
    result = pytree.tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operation, args, kwargs, result)


# torch.tensor() and indexing by a list go round Python's dispatch, straight to these kernels.
kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
kernels.impl(
    "empty_strided",
    lambda size, stride, dtype=None, **_: OnDevice(torch.empty_strided(size, stride, dtype=dtype)),
)
kernels.impl(
    "empty.memory_format", lambda size, dtype=None, **_: OnDevice(torch.empty(size, dtype=dtype))
)
kernels.impl("_copy_from", lambda source, to, *_: dispatch(aten.copy_.default, (to, source), {}))
