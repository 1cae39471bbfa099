"""Random programs of moves, loans, closings and cycles, against a model of docs/lifetimes.md."""

import dataclasses
import gc
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

LENGTHS = [6, 5000]  # computed at once on cpu, and left pending


@dataclasses.dataclass(eq=False)
class Scope:
    """A manager, or one cycle of a workspace."""

    real: nd.NDManager
    parent: "Scope | None"
    closed: bool = False
    capped: bool = False
    workspace: "Scope | None" = None  # of which it is a cycle
    cycles: list = dataclasses.field(default_factory=list)  # the last one takes new members
    lifetime: int = 0
    entered: bool = False

    @property
    def manager(self):
        return self.workspace or self

    @property
    def inlet(self):
        return self.cycles[-1] if self.cycles else self

    def is_below(self, other):
        return self is other or (self.parent is not None and self.parent.is_below(other))


@dataclasses.dataclass(eq=False)
class Handle:
    real: nd.NDArray
    values: np.ndarray  # one object for all handles and exports of a block
    chain: list  # its owner, and then each borrower
    closed: bool = False


class Machine:
    """Each `do_` method takes one step in ndres and in the model."""

    def __init__(self, device, seed):
        self.device, self.random = device, random.Random(seed)
        self.start = nd.stats(device)["live_bytes"]
        self.top = Scope(nd.NDManager(device), None)
        self.root = Scope(self.top.real.zeros(0).detach().manager, None)
        self.scopes, self.handles, self.exports = [self.top], [], []

    # Choices

    def manager(self, workspace=False):
        wanted = [s for s in self.scopes if not s.workspace and (s.lifetime or not workspace)]
        return self.mostly_open(wanted)

    def mostly_open(self, things):
        if self.random.random() < 0.9:
            things = [thing for thing in things if not thing.closed]
        if not things:
            raise LookupError
        return self.random.choice(things)

    def handle(self):
        return self.mostly_open(self.handles)

    def succeeds(self, call, *used, into=None):
        """Whether the model allows a call. If not, ndres must refuse it."""
        closed = any(thing.closed for thing in used)
        capped = into is not None and into.capped
        if not closed and not capped:
            return True
        try:  # pytest.raises would leave a cycle that holds the arrays
            call()
        except ValueError as error:
            assert closed if isinstance(error, nd.ClosedError) else capped and "cap" in str(error)
            return False
        raise AssertionError("the call was not refused")

    def add_result(self, scope, make, values, *operands):
        def call():
            with scope.real.use():
                return make()

        if self.succeeds(call, scope, *operands, into=scope):
            self.handles.append(Handle(call(), values, [scope.inlet]))

    def limit_fusion(self):
        """Each new chain of operations would be one more OpenCL kernel to compile."""
        if self.device != "cpu":
            nd.sync()

    def shut(self, closing):
        for scope in self.scopes:
            scope.closed |= scope.is_below(closing)
        for handle in self.handles:
            while handle.chain[-1].closed and len(handle.chain) > 1:
                handle.chain.pop()
            handle.closed |= handle.chain[-1].closed

    def begin_next_cycle(self, workspace):
        cycle = Scope(workspace.real, workspace, workspace.closed, workspace=workspace)
        workspace.cycles.append(cycle)
        self.scopes.append(cycle)

    # Managers

    def do_sub_manager(self):
        parent = self.manager()
        if self.succeeds(parent.real.sub_manager, parent):
            self.scopes.append(Scope(parent.real.sub_manager(), parent.inlet))

    def do_workspace(self):
        parent, lifetime = self.manager(), self.random.choice([1, 1, 2, 3])
        if not parent.closed:
            real = nd.Workspace(cycles=lifetime, parent=parent.real)
            self.scopes.append(Scope(real, parent.inlet, lifetime=lifetime))
            self.begin_next_cycle(self.scopes[-1])

    def do_enter_or_leave(self):
        workspace = self.manager(workspace=True)
        if workspace.entered:
            self.leave(workspace)
        elif self.succeeds(workspace.real.__enter__, workspace):
            workspace.real.__enter__()
            workspace.entered = True
            assert workspace.real.generation == len(workspace.cycles)

    def leave(self, workspace):
        workspace.real.__exit__(None, None, None)
        workspace.entered = False
        if len(workspace.cycles) >= workspace.lifetime:
            self.shut(workspace.cycles[-workspace.lifetime])
        self.begin_next_cycle(workspace)

    def do_cap(self):
        scope = self.manager()
        if scope is not self.top and self.succeeds(scope.real.cap, scope):
            scope.real.cap()
            scope.capped = True

    def do_close_manager(self):
        scope = self.manager()
        if scope is not self.top:
            scope.real.close()
            self.shut(scope)

    # Arrays

    def do_create(self):
        values = np.full(self.random.choice(LENGTHS), self.random.randrange(1000), np.float32)
        self.add_result(self.manager(), lambda: nd.array(values), values)

    def do_compute(self):
        x = self.handle()
        self.limit_fusion()
        self.add_result(self.manager(), lambda: x.real + 1, x.values + 1, x)

    def do_view(self):
        x = self.handle()
        self.add_result(self.manager(), lambda: x.real[:], x.values, x)

    def do_write(self):
        x = self.handle()
        self.limit_fusion()
        if self.succeeds(lambda: x.real.__iadd__(1), x):
            x.real += 1
            x.values += 1

    def do_export(self):
        x = self.handle()
        if self.succeeds(lambda: np.asarray(x.real), x):
            shares = self.device == "cpu"
            self.exports.append((np.asarray(x.real), x.values if shares else x.values.copy()))

    def do_drop_export(self):
        self.exports.pop(self.random.randrange(len(self.exports) + 1))

    def do_forget(self):
        self.handles.remove(self.handle())

    def do_close(self):
        x = self.handle()
        x.real.close()
        x.closed = True

    def do_attach(self):
        x, scope = self.handle(), self.manager()
        if self.succeeds(lambda: x.real.attach(scope.real), x, scope, into=scope):
            x.real.attach(scope.real)
            x.chain = [scope.inlet]

    def do_detach(self):
        x = self.handle()
        if self.succeeds(x.real.detach, x):
            x.real.detach()
            x.chain = [self.root]

    def do_lend(self):
        x, scope = self.handle(), self.manager()
        if self.succeeds(lambda: x.real.temp_attach(scope.real), x, scope):
            x.real.temp_attach(scope.real)
            has_it = scope in (x.chain[0].manager, x.chain[-1].manager)
            if scope.inlet not in x.chain and not has_it:
                x.chain.append(scope.inlet)

    def do_keep(self):
        x = self.handle()
        owner = x.chain[0]
        scope = owner.manager if self.random.random() < 0.7 else self.manager()
        if scope in (self.top, self.root):
            return
        moves = not x.closed and not owner.closed and owner.is_below(scope)
        parent = scope.parent.manager
        if self.succeeds(lambda: scope.real.keep(x.real), scope, into=parent if moves else None):
            scope.real.keep(x.real)
            if moves:
                x.chain = [parent.inlet, *(x.chain[1:] if x.chain[-1] is not parent.inlet else [])]

    # Checks

    def do_trim(self):
        nd.trim(self.device)

    def do_read(self):
        x = self.handle()
        if self.succeeds(x.real.to_numpy, x):
            assert_array_equal(x.real.to_numpy(), x.values)

    def do_count_bytes(self):
        nd.sync()
        blocks = [x.values for x in self.handles if not x.closed]
        blocks += [values for _, values in self.exports if self.device == "cpu"]
        expected = sum({id(values): values.nbytes for values in blocks}.values())
        expected += sum(s.real.reserved_bytes for s in self.scopes if s.lifetime)
        assert nd.stats(self.device)["live_bytes"] - self.start == expected

    def check(self):
        for x in self.handles:
            assert x.real.closed == x.closed
            assert x.closed or x.real.manager is x.chain[-1].real
        for scope in self.scopes:
            assert scope.workspace or scope.real.closed == scope.closed
        for export, values in self.exports:
            assert (export == values).all()

    def run(self, steps):
        names = [name for name in vars(Machine) if name.startswith("do_")]
        weights = [WEIGHTS.get(name, 2) for name in names]
        try:
            for name in self.random.choices(names, weights, k=steps):
                try:
                    getattr(self, name)()
                except LookupError:  # there was nothing to do it to
                    continue
                self.check()
        finally:
            for scope in [scope for scope in self.scopes if scope.entered]:
                self.leave(scope)
        for x in self.handles:
            if not x.closed:
                assert_array_equal(x.real.to_numpy(), x.values)
        self.top.real.close()
        self.shut(self.top)
        self.check()
        self.do_count_bytes()


WEIGHTS = {
    "do_cap": 0.3,
    "do_close_manager": 1,
    "do_close": 1,
    "do_forget": 1,
    "do_workspace": 1,
    "do_count_bytes": 1,
    "do_create": 5,
    "do_compute": 5,
    "do_lend": 5,
    "do_enter_or_leave": 6,
}


@pytest.mark.parametrize("collecting", [True, False], ids=["gc", "no gc"])
def test_random_programs_agree_with_the_model_and_leave_no_bytes(device, collecting):
    gc.collect()
    start = nd.stats(device)["live_bytes"]
    (gc.enable if collecting else gc.disable)()
    try:
        for seed in range(60 if device == "cpu" else 10):
            machine = Machine(device, 2 * seed + collecting)
            machine.run(250)
            machine.handles.clear()
            machine.exports.clear()
            assert nd.stats(device)["live_bytes"] == start, seed
    finally:
        gc.enable()
