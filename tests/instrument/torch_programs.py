"""Small training programs. Each one named on the command line runs inside a region of its name,
and what it returns is saved as NAME.json."""

import gc
import hashlib
import json
import os
import sys
import threading
import time
import weakref
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset

import pyroctx

DEVICE = os.environ.get("DEVICE", "cpu")
NAP = 0.02


class Nap(torch.autograd.Function):
    """Its backward takes time, and adds to a count of whichever region it runs in."""

    @staticmethod
    def forward(context, x, name):
        context.name = name
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        if context.name == "fails":
            raise ValueError("planted")
        pyroctx.count(context.name, 1)
        time.sleep(NAP)
        return gradient, None


class Block(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.fc, self.act = name, nn.Linear(4, 4), nn.Tanh()

    def forward(self, x):
        return self.act(Nap.apply(self.fc(x), self.name))


class Net(nn.Module):
    def __init__(self, call=lambda block, x: block(x)):
        super().__init__()
        self.first, self.second, self.call = Block("first"), Block("second"), call

    def forward(self, x):
        return Nap.apply(self.call(self.second, self.first(x)), "net")


class Slow(torch.utils.data.Dataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        time.sleep(NAP)
        return torch.ones(4)


def ones():
    return torch.ones(2, 4, device=DEVICE)


def with_sgd(model):
    return model.to(DEVICE), torch.optim.SGD(model.parameters(), 0.1)


def train(model, optimizer, batches):
    for x in batches:
        optimizer.zero_grad()
        model(x.to(DEVICE)).sum().backward()
        optimizer.step()


def digest(model):
    values = [each.flatten().tolist() for each in model.parameters()]
    return hashlib.sha256(repr(values).encode()).hexdigest()


# ---- Backward ----


def plain(call=lambda block, x: block(x)):
    model, optimizer = with_sgd(Net(call))
    train(model, optimizer, DataLoader(Slow(3)))
    return digest(model)


def reentrant():
    return plain(lambda block, x: checkpoint(block, x, use_reentrant=True))


def not_reentrant():
    return plain(lambda block, x: checkpoint(block, x, use_reentrant=False))


def parts_of_a_module():
    def both(block, x):
        pyroctx.count("between", 1)
        return block.act(block.fc(x))

    return plain(lambda block, x: checkpoint(both, block, x, use_reentrant=False))


class Again(torch.autograd.Function):
    """A checkpoint as DeepSpeed and Megatron have their own."""

    @staticmethod
    def forward(context, block, x):
        context.block, context.x = block, x.detach().requires_grad_()
        return block(x)

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            context.block(context.x).backward(gradient)
        return None, context.x.grad


def own_checkpoint():
    return plain(Again.apply)


def repeated():
    return plain(lambda block, x: block(block(x)))


def penalty():
    model, optimizer = with_sgd(Net())
    x = ones().requires_grad_()
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    slope.square().sum().backward()
    optimizer.step()
    return digest(model)


def raises():
    model, optimizer = with_sgd(Net())
    model.first.name = "fails"
    for x in (torch.ones(3, device=DEVICE), ones()):  # in forward, then in backward
        try:
            model(x).sum().backward()
        except (RuntimeError, ValueError):
            continue
    model.first.name = "first"
    train(model, optimizer, [ones()])
    return digest(model)


def keeps_nothing():
    gc.disable()
    model, optimizer = with_sgd(Net())
    x = ones()
    y = model(x)
    y.sum().backward()
    optimizer.step()
    references = [weakref.ref(each) for each in (x, y, model, model.first.fc.weight, optimizer)]
    del x, y, model, optimizer
    freed = [reference() is None for reference in references]
    gc.enable()
    return freed


def two_threads():
    def work(name):
        with pyroctx.region(name):
            train(*with_sgd(nn.Sequential(Block(name))), [ones()] * 3)

    threads = [threading.Thread(target=work, args=[name]) for name in ("one", "other")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class OnDevice(torch.Tensor):
    """A tensor on a device that is written in Python. The engine gives it a thread, like a GPU."""

    @staticmethod
    def __new__(cls, values):
        made = torch.Tensor._make_wrapper_subclass(cls, values.shape, device="planted:0")
        made.values = values
        return made

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return cls(operator(*(each.values if isinstance(each, cls) else each for each in args)))


class Move(torch.autograd.Function):
    threads = set()

    @staticmethod
    def forward(context, x):
        if DEVICE != "cpu":
            return x.cpu() if x.is_cuda else x.cuda()
        return x.values.clone() if isinstance(x, OnDevice) else OnDevice(x.detach())

    @staticmethod
    def backward(context, gradient):
        Move.threads.add(threading.get_native_id())
        return Move.forward(context, gradient)


class Remote(nn.Module):
    def forward(self, x):
        return Nap.apply(Nap.apply(x, "remote"), "remote")


class Split(nn.Module):
    def __init__(self):
        super().__init__()
        self.local, self.remote = Block("local"), Remote()

    def forward(self, x):
        return Move.apply(self.remote(Move.apply(self.local(x))))


def two_devices():
    if DEVICE == "cpu":
        torch.utils.backend_registration._setup_privateuseone_for_python_backend("planted")
    model = Split()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.ones(4)).sum().backward()
        optimizer.step()
    return len(Move.threads)


# ---- Steps ----


def validates():
    """Before training, in the middle of a step, and with neither `eval` nor a DataLoader."""
    model, optimizer = with_sgd(nn.Linear(4, 4))
    held_out = DataLoader(Slow(2))

    def validate():
        model.eval()
        for x in held_out:
            with torch.no_grad():
                nn.MSELoss()(model(x), x)
        model.train()

    validate()
    for index, x in enumerate(DataLoader(Slow(4))):
        model(x).sum().backward()
        if index == 0:
            validate()
        if index % 2:
            optimizer.step()
    with torch.no_grad():
        model(ones())


def validates_on_training_data():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    data = DataLoader(Slow(2))
    for _ in range(3):
        train(model.train(), optimizer, data)
        model.eval()
        for x in data:
            model(x)


def validates_in_training_mode():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    data, held_out = DataLoader(Slow(2)), DataLoader(Slow(3))
    for _ in range(2):
        train(model, optimizer, data)
        for x in held_out:
            with torch.no_grad():
                model(x)


def trains_in_evaluation_mode():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    train(model.eval(), optimizer, [ones()] * 4)


def streams():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter([torch.ones(4)] * 3)

    train(*with_sgd(nn.Linear(4, 4)), DataLoader(Stream()))


def has_workers():
    train(*with_sgd(nn.Linear(4, 4)), DataLoader(Slow(3), num_workers=1))


def fetches_on_a_thread():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    batches = []
    thread = threading.Thread(target=lambda: batches.extend(DataLoader(Slow(3))))
    thread.start()
    thread.join()
    train(model, optimizer, batches)


def distils():
    teacher, (student, optimizer) = Block("teacher").eval(), with_sgd(Block("student"))
    for _ in range(3):
        with torch.no_grad():
            target = teacher(ones())
        nn.MSELoss()(student(ones()), target).backward()
        optimizer.step()


def adversarial():
    (maker, maker_sgd), (critic, critic_sgd) = with_sgd(nn.Linear(4, 4)), with_sgd(Block("critic"))
    unused = torch.optim.SGD(nn.Linear(1, 1).parameters(), 0.1)
    for _ in range(3):
        fake = maker(ones())
        critic(fake.detach()).sum().backward()
        critic_sgd.step()
        critic(fake).sum().backward()
        maker_sgd.step()
    return len(unused.state)


def closures():
    model = nn.Linear(4, 4)
    optimizer, calls = torch.optim.LBFGS(model.parameters(), max_iter=2), []
    for _ in range(3):

        def closure():
            calls.append(pyroctx.count("closure", 1))
            optimizer.zero_grad()
            loss = model(ones()).square().sum()
            loss.backward()
            return loss

        optimizer.step(closure)
    return len(calls)


def overflows():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    scaler = torch.amp.GradScaler(DEVICE)
    for factor in (1, float("inf"), 1):
        optimizer.zero_grad()
        scaler.scale(model(ones()).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()


def steps_in_backward():
    model = nn.Linear(4, 4).to(DEVICE)
    for each in model.parameters():
        optimizer = torch.optim.SGD([each], 0.1)
        each.register_post_accumulate_grad_hook(lambda _, optimizer=optimizer: optimizer.step())
    for _ in range(3):
        model(ones()).sum().backward()


# ---- The program's own marks ----


def marked_inside():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    levels = []
    for x in DataLoader(Slow(3)):
        with pyroctx.region("iteration"):
            levels.append(pyroctx.range_push("learn"))
            model(x).sum().backward()
            optimizer.step()
            levels.append(pyroctx.range_pop())
    pyroctx.count("after", 1)
    return levels


def marked_across():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    levels = []
    for _ in range(3):
        levels.append(pyroctx.range_push("forward"))
        loss = model(ones()).sum()
        levels.append(pyroctx.range_pop())
        loss.backward()
        pyroctx.region("update")(optimizer.step)()
    return levels


def marked_as_step():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    for _ in range(3):
        with pyroctx.region("step"):
            train(model, optimizer, [ones()])


# ---- Names ----


def temporary_modules():
    class Tail(nn.Module):
        def forward(self, x):
            return nn.Softplus()(x) + Block("fresh")(x)

    model, optimizer = with_sgd(nn.Sequential(nn.Linear(4, 4), Tail()))
    train(model, optimizer, [ones()] * 3)


def compiled():
    class Maker(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(4, 4)

        def forward(self, x):
            return self.fc(x).sin()

    model, optimizer = with_sgd(torch.compile(Maker(), backend="aot_eager"))
    train(model, optimizer, [ones()] * 3)
    return digest(model)


def compiled_optimizer():
    model, optimizer = with_sgd(nn.Linear(4, 4))
    update = torch.compile(optimizer.step, backend="eager")
    for _ in range(3):
        model(ones()).sum().backward()
        update()


def run(name):
    torch.manual_seed(0)
    with pyroctx.region(name):
        Path(f"{name}.json").write_text(json.dumps(globals()[name]()))
    gc.collect()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)])  # the first one imports the compiler
    gc.freeze()  # so that collecting is quick
    names = sys.argv[1:]
    # A device that is written in Python must come before any backward, and stays for good.
    if DEVICE == "cpu" and "two_devices" in names:
        names.remove("two_devices")
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            names = ["two_devices"]
    for name in names:
        run(name)
