"""Correct programs. Expected values come from the same code on the CPU. Arguments choose among them."""

import copy
import io
import sys
import threading
import traceback

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

CASES = {}


def case(function):
    CASES[function.__name__] = function


def close(actual, expected, tolerance=1e-4):
    options = {"check_device": False, "check_dtype": False, "atol": tolerance, "rtol": tolerance}
    torch.testing.assert_close(actual, expected, **options)


def on_both(function, *tensors, tolerance=1e-4):
    close(function(*(it.cuda() for it in tensors)), function(*(it.clone() for it in tensors)), tolerance)


def with_gradients(model, *inputs):
    inputs = [it.detach().requires_grad_(it.is_floating_point()) for it in inputs]
    outputs = torch.utils._pytree.tree_leaves(model(*inputs))
    sum(it.float().sin().sum() for it in outputs).backward()
    parameters = list(model.parameters()) if isinstance(model, nn.Module) else []
    return outputs, [it.grad for it in inputs + parameters if it.grad is not None]


def learns_alike(model, *inputs):
    twin = copy.deepcopy(model).cuda()
    close(with_gradients(twin, *(it.cuda() for it in inputs)), with_gradients(model, *inputs))
    close(twin.state_dict(), model.state_dict())


@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, mask=at < count), mask=at < count)


def doubled(x):
    y = torch.empty_like(x)
    double[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), 1024)
    return y


@case
def views_and_aliases():
    def shuffle(x):
        x[:, ::2] += x[:, 1::2].flip(0)
        x.T[1].mul_(x[0, 0].clone())
        torch.add(x[0], 1, out=x[1])
        return x.add_(x), x[:1].expand(3, -1) * 2, x.unfold(1, 3, 1).sum(-1), x[2:2] + 1

    # The larger is computed in place, in the device's memory.
    for size in 6, 600:
        on_both(shuffle, torch.randn(size, size))
        on_both(lambda x: torch.mm(x, x.T, out=x.new_empty(0)), torch.randn(size, size), tolerance=1e-3)
        on_both(
            lambda x: (x + x[0], x > 0, x.int() / 2, x.half() * x[0, 0]),
            torch.randn(size, size),
            tolerance=1e-2,
        )
        on_both(lambda x: torch.neg(x, out=torch.empty_like(x)), torch.randn(size, size))
    on_both(
        lambda z: (z.conj() @ z, z.conj().imag + 1, z.conj().clone()), torch.randn(3, 3, dtype=torch.cfloat)
    )
    with pytest.warns(UserWarning, match="resized"):
        on_both(lambda x: torch.neg(x, out=torch.empty_like(x[1:])), torch.randn(600, 600))
    x = torch.arange(8, device="cuda")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].copy_(x[:-1])


@case
def numbers_keep_a_tensors_type():
    for dtype in torch.uint8, torch.int32, torch.half:
        x = torch.arange(1, 5).to(dtype)
        for f in lambda t: t + 2, lambda t: t * 2.5, lambda t: 7 % t, lambda t: 2**t, lambda t: t.xlogy(3):
            torch.testing.assert_close(f(x.cuda()).cpu(), f(x))
    close(torch.ones(2, device="cuda") * torch.tensor(3), torch.full((2,), 3))


@case
def errors_are_exceptions():
    x = torch.ones(4, 4, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(4)
    with pytest.raises(IndexError):
        x[torch.tensor([4], device="cuda")]
    with pytest.raises(NotImplementedError, match="aten::_convert_weight_to_int4pack"):
        torch._convert_weight_to_int4pack(x.byte(), 2)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 45, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty_like(x[0, 0].expand(1 << 45))
    assert x.sum() == 16


@case
def kernels_and_operators_see_each_others_results():
    for count in 100, 100_000:
        x = torch.randn(count)
        close(doubled(doubled(x.cuda() + 1).neg_()).sum(), ((x + 1) * -4).sum(), 1e-3)


@case
def layers():
    def images(*middle):
        return nn.Sequential(
            nn.Conv2d(4, 8, 3), *middle, nn.ReLU(True), nn.MaxPool2d(2), nn.ConvTranspose2d(8, 2, 2)
        )

    for middle in nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.Conv2d(8, 8, 3, groups=8), nn.InstanceNorm2d(8):
        learns_alike(images(middle), torch.randn(2, 4, 10, 10))
    learns_alike(nn.Conv1d(2, 3, 2), torch.randn(2, 2, 5))
    learns_alike(nn.Conv3d(2, 3, 2), torch.randn(1, 2, 3, 3, 3))
    learns_alike(nn.Sequential(nn.Embedding(9, 8), nn.LayerNorm(8), nn.RMSNorm(8)), torch.randint(9, (3, 4)))
    learns_alike(nn.EmbeddingBag(9, 8), torch.randint(9, (3, 4)))
    x = torch.randn(2, 4, 100, 100, device="cuda").contiguous(memory_format=torch.channels_last)
    assert nn.Conv2d(4, 8, 3).cuda()(x).is_contiguous(memory_format=torch.channels_last)

    def loss(scores, targets):
        return F.ctc_loss(scores.log_softmax(2), targets, [6, 6], [2, 3])

    on_both(lambda *it: with_gradients(loss, *it), torch.randn(6, 2, 5), torch.randint(1, 5, (2, 3)))


@case
def transformers():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    learns_alike(layer, torch.randn(2, 5, 16))
    # This takes the fast path, with nested tensors.
    encoder, padding = nn.TransformerEncoder(layer, 2).eval(), torch.arange(5) >= torch.tensor([[3], [5]])
    with torch.no_grad():
        on_both(lambda x, p: encoder.to(x.device)(x, src_key_padding_mask=p), torch.randn(2, 5, 16), padding)


@case
def recurrent_layers():
    for kind in nn.LSTM, nn.GRU, nn.RNN:
        learns_alike(kind(3, 4, 2, bidirectional=True), torch.randn(5, 2, 3))
        learns_alike(kind(3, 4, bias=False), torch.randn(5, 2, 3))
    learns_alike(nn.LSTM(3, 4, proj_size=2), torch.randn(5, 2, 3))
    learns_alike(nn.GRUCell(3, 4), torch.randn(2, 3))
    lstm = nn.LSTM(3, 4)
    on_both(
        lambda x: lstm.to(x.device)(nn.utils.rnn.pack_padded_sequence(x, [5, 2]))[1], torch.randn(5, 2, 3)
    )
    assert torch.backends.cudnn.enabled


@case
def attention():
    q, k, v = (torch.randn(2, 4, 24, 16).half() for _ in range(3))
    bias = torch.randn(2, 1, 24, 24).half()

    def agree(backend, *inputs, **options):
        def attend(*tensors):
            return F.scaled_dot_product_attention(*tensors, **options)

        with sdpa_kernel(backend):
            actual = with_gradients(attend, *(it.cuda() for it in inputs))
        with sdpa_kernel(SDPBackend.MATH):
            close(actual, with_gradients(attend, *(it.float() for it in inputs)), 1e-2)

    for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION:
        agree(backend, q, k, v)
        agree(backend, q, k, v, is_causal=True, scale=0.3)
    agree(SDPBackend.FLASH_ATTENTION, q, k[:, :2], v[:, :2], enable_gqa=True)
    agree(SDPBackend.EFFICIENT_ATTENTION, q, k, v, bias)
    agree(SDPBackend.EFFICIENT_ATTENTION, q[:, :, :7], k, v[..., :8], is_causal=True)

    # The result is linear in the values, so their gradient shows whether it dropped the same weights.
    values = v.float().cuda().requires_grad_()
    out = F.scaled_dot_product_attention(q.float().cuda(), k.float().cuda(), values, dropout_p=0.5)
    close((torch.autograd.grad(out.sum(), values)[0] * values).sum(), out.sum(), 1e-3)
    assert not torch.allclose(out.cpu(), F.scaled_dot_product_attention(q, k, v).float(), atol=0.1)

    from torch.nn.attention.varlen import varlen_attn

    def separately(*packed):
        parts = zip(*(it.transpose(0, 1).split([5, 19], 1) for it in packed))
        return torch.cat([F.scaled_dot_product_attention(*it) for it in parts], 1).transpose(0, 1)

    packed, starts = [it[0].transpose(0, 1) for it in (q, k, v)], torch.tensor([0, 5, 24]).int().cuda()
    actual = with_gradients(
        lambda *it: varlen_attn(*it, starts, starts, 19, 19), *(it.cuda() for it in packed)
    )
    close(actual, with_gradients(separately, *(it.float() for it in packed)), 1e-2)


@case
def optimisers():
    def train(model, x, kind, **options):
        optimiser = kind(model.parameters(), lr=0.01, **options)
        for _ in range(3):
            optimiser.zero_grad()
            model(x).square().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        return model.state_dict()

    model, x = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)), torch.randn(5, 4)
    for kind in torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW:
        for options in {"foreach": False}, {"foreach": True}, {"fused": True}:
            close(
                train(copy.deepcopy(model).cuda(), x.cuda(), kind, **options),
                train(copy.deepcopy(model), x, kind),
            )


@case
def mixed_precision():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3)), torch.randn(4, 8)
    expected = F.cross_entropy(model(x), torch.arange(4) % 3)
    model, x, targets = model.cuda(), x.cuda(), torch.arange(4, device="cuda") % 3
    for dtype in torch.bfloat16, torch.half:
        with torch.autocast("cuda", dtype):
            scores = model(x)
            loss = F.cross_entropy(scores, targets)
        assert (scores.dtype, loss.dtype) == (dtype, torch.float)
        close(loss, expected, 3e-2)
    scaler, optimiser = torch.amp.GradScaler(init_scale=2.0**40), torch.optim.SGD(model.parameters(), 1)
    before = model[0].weight.clone()
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    scaler.update()
    assert scaler.get_scale() == 2.0**39 and torch.equal(before, model[0].weight)
    assert torch.native_layer_norm(x.half(), [8], None, None, 1e-5)[1].dtype == torch.float
    close(torch.fft.fft(x.half()).cfloat(), torch.fft.fft(x.cpu()), 2e-2)


@case
def random_numbers():
    def draw():
        return torch.cat([torch.randn(50, device="cuda"), F.dropout(torch.ones(50, device="cuda"))])

    torch.manual_seed(1)
    on_cpu, first, state, second = torch.get_rng_state(), draw(), torch.cuda.get_rng_state(), draw()
    assert not torch.equal(first, second) and torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert torch.equal(draw(), second)
    torch.cuda.manual_seed(1)
    assert torch.equal(draw(), first)
    own = torch.Generator("cuda").manual_seed(1)
    assert torch.equal(torch.randn(50, device="cuda", generator=own), first[:50])
    x = torch.ones(100, device="cuda", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(F.dropout, x, use_reentrant=False)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y) and 20 < y.count_nonzero() < 80


@case
def sparse_tensors():
    dense = torch.randn(4, 4).relu()
    on_both(lambda x: (x.to_sparse() @ x, x.to_sparse_csr() @ x, (x.to_sparse() * 2).to_dense()), dense)
    on_both(lambda x: x.clone().add_(x.to_sparse().mul_(3)), dense)
    learns_alike(nn.Embedding(5, 3, sparse=True), torch.tensor([1, 1, 4]))


@case
def unset_elements_that_are_not_used():
    def empty(*shape, **options):
        return torch.empty(*shape, device="cuda", **options)

    for width in 4, 20_000:
        rows, values = torch.tensor([1, 5], device="cuda"), torch.randn(2, width, device="cuda")
        cache, chosen = (
            empty(8, width),
            torch.zeros(8, 1, dtype=torch.bool, device="cuda").index_fill_(0, rows, 1),
        )
        cache[rows] = values
        spread = rows[:, None].expand(2, width)
        for found in (
            cache[rows],
            F.embedding(rows, cache),
            cache.gather(0, spread),
            cache[1::4],
            cache.double().T.contiguous().half().float().T[rows].mul(0) + values,
            torch.cat([cache, cache.int()])[rows],
            cache.masked_select(chosen).view(2, -1),
            empty(8, width).index_copy(0, rows, values)[rows],
            empty(8, width).scatter_(0, spread, values).roll(1, 0)[rows + 1],
            F.pad(cache, (0, 0, 1, 0))[rows + 1],
            cache.clone().index_add_(0, rows, values)[rows] / 2,
            F.embedding_bag(rows[:, None], cache),
        ):
            close(found * 1, values)
        close(torch.where(chosen, cache, 0).sum(0), values.sum(0))
        close(cache.masked_fill(~chosen, 0).sum(0), values.sum(0))
    a = torch.randn(3, 3, device="cuda")
    close(torch.addmm(empty(3, 3), a, a, beta=0), a @ a)
    close(empty(1, 3, 3).baddbmm_(a[None], a[None], beta=0)[0], a @ a)
    close(torch.mul(a, 2, out=empty(3, 3)), a + a)
    assert torch.zeros_like(empty(3)).sum() + empty(3).fill_(2).sum() + empty(3).zero_().sum() == 6
    assert empty(9).uniform_().max() < 1 and empty(2, 2, dtype=torch.half).copy_(a[:2, :2]).isfinite().all()
    lower = torch.where(torch.ones_like(a).tril().bool(), torch.eye(3, device="cuda") * 4, empty(3, 3))
    close(torch.linalg.solve_triangular(lower, a, upper=False), a / 4)
    close(lower.tril().sum(), torch.tensor(12))
    empty(5).cpu()


@case
def streams_and_events():
    side, x = torch.cuda.Stream(), torch.ones(8, 4, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    first, second = torch.tensor([0, 2], device="cuda"), torch.tensor([1, 3], device="cuda")
    start.record()
    side.wait_event(start)
    # Each stream has elements of its own.
    with torch.cuda.stream(side):
        torch.cuda._sleep(1000)
        x[first] = x[first] * 2
        x[4:, ::2] += 1
        y = doubled(x.index_select(0, first))
    x.index_add_(0, second, x[second] * 2)
    x[4:, 1::2] += 2
    torch.cuda.current_stream().wait_stream(side)
    y.record_stream(torch.cuda.current_stream())
    end.record()
    pinned = (x.sum() + y.sum()).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert pinned == 112 and start.elapsed_time(end) >= 0
    # These wait for their stream.
    for wait in torch.Tensor.nonzero, lambda t: t[0, 0].item(), lambda t: t[t > 0], torch.Tensor.cpu:
        with torch.cuda.stream(side):
            wait(x.add_(1))
        x.add_(1)
        torch.cuda.synchronize()


@case
def tensors_that_cross_streams():
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    for protect in lambda t: t.record_stream(side), lambda _: main.wait_stream(side), None:
        batch = torch.ones(100, device="cuda")
        side.wait_stream(main)
        with torch.cuda.stream(side):
            total = batch.sum()
        if protect:
            protect(batch)
        del batch
        # Otherwise the wait comes after the free, but before any reuse.
        if not protect:
            main.wait_stream(side)
        torch.zeros(100, device="cuda")
        torch.cuda.synchronize()
        assert total == 100
    # Autograd records the streams of the gradients that it passes between them.
    weight = torch.ones(100, device="cuda", requires_grad=True)
    hidden = weight * 2 * 3
    side.wait_stream(main)
    with torch.cuda.stream(side):
        loss = (hidden * 4 * 5).sum()
    main.wait_stream(side)
    loss.backward()
    assert weight.grad[0] == 120


@case
def graphs():
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
    twin, x = copy.deepcopy(model).cuda(), torch.zeros(5, 4, device="cuda")
    optimisers = [torch.optim.SGD(it.parameters(), 0.1) for it in (model, twin)]
    doubled(x)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            noise, large = torch.rand(9, device="cuda"), x.sum().expand(100_000) + 1
        loss = twin(doubled(x + 1)).square().mean()
        loss.backward()
        optimisers[1].step()
        torch.cuda.current_stream().wait_stream(side)
    close(twin.state_dict(), model.state_dict())
    for seed in range(3):
        torch.manual_seed(seed)
        batch = torch.randn(5, 4)
        x.copy_(batch)
        graph.replay()
        optimisers[0].zero_grad()
        expected = model((batch + 1) * 2).square().mean()
        expected.backward()
        optimisers[0].step()
        close((loss, large[-1], twin.state_dict()), (expected, batch.sum() + 1, model.state_dict()))
        torch.manual_seed(seed)
        assert torch.equal(noise, torch.rand(9, device="cuda"))
    # The graph's pool keeps their memory.
    del noise, large, loss
    graph.replay()

    layer, sample = nn.Linear(4, 4), torch.randn(5, 4)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(layer).cuda(), (x.clone().requires_grad_(),))
    close(with_gradients(graphed, sample.cuda()), with_gradients(layer, sample))


@case
def memory_statistics():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    x = torch.ones(1000, device="cuda")
    (x + 1).sum()
    assert torch.cuda.memory_allocated() - before == 4096 <= torch.cuda.memory_reserved()
    assert torch.cuda.max_memory_allocated() - before == 2 * 4096 + 512
    del x
    torch.cuda.empty_cache()
    assert (
        torch.accelerator.memory_allocated() == before and "Allocated memory" in torch.cuda.memory_summary()
    )


@case
def threads_saving_and_default_device():
    sums = []
    threads = [
        threading.Thread(target=lambda: sums.append(torch.ones(3).cuda().sum().item())) for _ in range(4)
    ]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert sums == [3] * 4
    with torch.device("cuda"), torch.inference_mode():
        x = torch.arange(6.0).view(2, 3).softmax(1)
    torch.save(x, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), x) and "cuda:0" in str(x)
    on_both(torch.func.vmap(torch.func.grad(lambda t: t.sin().sum())), torch.randn(3, 4))


@case
def profiler():
    with torch.profiler.profile() as profile:
        torch.ones(3, device="cuda").cumsum(0)
    assert "aten::cumsum" in {event.key for event in profile.key_averages()}


@case
def synchronised_batch_norm():
    x, weight, grad = torch.randn(6, 3, 5), torch.rand(3), torch.randn(6, 3, 5)
    inputs, running = (
        [it.clone().requires_grad_() for it in (x, weight, weight)],
        [torch.zeros(3), torch.ones(3)],
    )
    x, weight, counts, *twins = (it.cuda() for it in (x, weight, torch.tensor([10.0, 20.0]), *running))
    expected = F.batch_norm(inputs[0], *running, *inputs[1:], training=True)
    parts = map(torch.stack, zip(*(torch.batch_norm_stats(it, 1e-5) for it in x.split([2, 4]))))
    stats = torch.batch_norm_gather_stats_with_counts(x, *parts, *twins, 0.1, 1e-5, counts)
    close((torch.batch_norm_elemt(x, weight, weight, *stats, 1e-5), twins), (expected, running))
    sums = torch.batch_norm_backward_reduce(grad.cuda(), x, *stats, weight, True, True, True)
    of_x = torch.batch_norm_backward_elemt(grad.cuda(), x, *stats, weight, *sums[:2], counts.int())
    close((of_x, *sums[2:]), torch.autograd.grad(expected, inputs, grad))


@case
def compiled():
    def broken(x):
        y = (x @ x.T).sin()
        torch._dynamo.graph_break()
        return torch._dynamo.disable(torch.cos, recursive=False)(y).softmax(1)

    x = torch.randn(8, 8)
    close(torch.compile(broken)(x.cuda()), broken(x))
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(2))
    model.append(nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True))
    twin, images = torch.compile(copy.deepcopy(model).cuda()), torch.randn(2, 3, 6, 6)
    close(with_gradients(twin, images.cuda()), with_gradients(model, images), 1e-3)
    replayed = torch.compile(lambda t: t.exp().sum(0), mode="reduce-overhead")
    for _ in range(3):
        close(replayed(x.add_(0.1).cuda()), x.exp().sum(0))


def two_devices():
    x = torch.randn(4, 6)
    there = (x.cuda(0) + 1).T.to("cuda:1", torch.double) * torch.ones(4, device="cuda:1")
    assert (
        there.device.index == 1 and torch.cuda.current_device() == 0 and torch.cuda.memory_allocated(1) == 512
    )
    close(there.to("cuda:0").sum(1), (x + 1).sum(0))
    with pytest.raises(RuntimeError, match="same device"):
        there + there.cuda(0)


failed = False
for name in sys.argv[1:] or CASES:
    torch.manual_seed(0)
    try:
        CASES.get(name, globals()[name])()
    except Exception:
        failed = True
        print(f"{name} failed:", file=sys.stderr)
        traceback.print_exc()
    torch.cuda.synchronize()
print("failed" if failed else "correct")
