"""Each comment gives the kind of the finding that is shown at its line, and words of that finding."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at))


@triton.jit
def fill(target, BLOCK: tl.constexpr):
    tl.store(target + tl.arange(0, BLOCK), 1.0)  # out-of-bounds: 400


@triton.jit
def stale(target):
    tl.store(target, 1.0)  # use-after-free: write


def without_tail(count=1000):
    x = torch.ones(count, device="cuda")
    y = torch.empty_like(x)
    double[(count // 128,)](x, y, 128)
    return y


class Uncovered(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, grad):
        return without_tail()


ones, last = torch.ones(1000, device="cuda"), torch.tensor([999], device="cuda")
without_tail().sum()  # uninitialized: aten::sum computes with unset elements of `self`, first at offset 3584
without_tail(100_000).add_(1)  # uninitialized: aten::add_
torch.equal(ones, without_tail())  # uninitialized: `other`
without_tail()[-1].item()  # uninitialized: aten::_local_scalar_dense
moved = torch.cat([ones, without_tail().flip(0)]).half().view(2, -1).T.contiguous()
moved[104:].sum()
moved[103].sum()  # uninitialized: aten::sum
torch.where(ones > 0, without_tail(), 0).exp()  # uninitialized: aten::exp
without_tail()[last].neg()  # uninitialized: aten::neg
ones.dot(without_tail())  # uninitialized: `tensor`
without_tail().softmax(0).sum()  # uninitialized: aten::_softmax
without_tail().index_add_(0, last, ones[:1])  # uninitialized: aten::index_add_
kept = without_tail().index_add_(0, last - 999, ones[:1])
kept.max()  # uninitialized: aten::max
torch.addmm(without_tail()[None], ones[None, :1], ones[None])  # uninitialized: aten::addmm
torch.where(torch.empty_like(ones, dtype=torch.bool), ones, 0)  # uninitialized: `condition`
Uncovered.apply(ones.clone().requires_grad_().sin()).sum().backward()  # uninitialized: aten::mul

fill[(1,)](torch.zeros(100, device="cuda"), 128)

graph, gone = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
unset = without_tail()
with torch.cuda.graph(graph):
    stale[(1,)](gone)
    unset.cos()  # uninitialized: aten::cos
del gone
graph.replay()

side = torch.cuda.Stream()
for size in 10, 100_000:
    x = torch.zeros(size, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        x.add_(1)
        # Freeing a tensor waits for nothing.
        torch.ones(3, device="cuda")
    x.sum()  # race: aten::add_
    torch.cuda.synchronize()

with torch.cuda.stream(side):
    y = without_tail(1024)
y[last]  # race: aten::index
torch.cuda.synchronize()

batch = torch.ones(100, device="cuda")
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    total = batch.sum()
del batch
torch.zeros(100, device="cuda")  # race: record_stream
torch.cuda.synchronize()
