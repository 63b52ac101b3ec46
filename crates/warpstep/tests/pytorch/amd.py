"""Triton kernels for AMD on PyTorch's tensors: a product in another stream, and an assertion that fails."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, B: tl.constexpr):
    tile = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    tl.store(c + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)))


@triton.jit(debug=True)
def insist(x):
    tl.device_assert(tl.load(x) > 0, "positive")


with torch.cuda.stream(torch.cuda.Stream()):
    a, b = torch.randint(-8, 8, (2, 32, 32), device="cuda").half()
    c = torch.empty(32, 32, device="cuda")
    product[(1,)](a, b, c, B=32)
    assert torch.equal(c.cpu(), a.cpu().float() @ b.cpu().float())
print(triton.runtime.driver.active.get_current_target().arch, flush=True)
insist[(1,)](torch.zeros(1, device="cuda"))
torch.cuda.synchronize()
