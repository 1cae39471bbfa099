"""Writes random array programs as Python source, for program_runner.py to compare with NumPy.

Each line is run on NumPy as soon as it is written, so the next one can be chosen from real shapes,
dtypes and values. That keeps every comparison exact: an operation whose rounding may differ from
NumPy's (a sum, a product of matrices) is written only when its operands make it round nowhere.

The names that programs use are those of `program_runner.numpy_names`.
"""

import random
from math import prod

import numpy as np

DTYPES = ["float32"] * 6 + ["float64", "int32", "int64"] * 2
DTYPES += ["bool", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "float16", "complex64"]
DTYPES += ["complex128"]

# On cpu an operation of up to 4096 elements skips the tape, so most shapes are larger.
SHAPE_FAMILIES = [
    [(5000,), (5000,), (50, 100), (100,), (1,)],
    [(70, 70), (70, 70), (70,), (70, 1), (4900,)],
    [(9, 1100), (9, 1100), (1100,), (9, 1), (1100, 9)],
    [(2100, 3), (2100, 3), (3,), (2100, 1), (3, 3)],
    [(18, 18, 18), (18, 18, 18), (18, 18), (18, 1, 18), (18,)],
    [(6, 5, 12, 17), (5, 12, 17), (6, 1, 12, 1), (17,)],
    [(4, 4), (4,), (4, 1), (3, 4, 4), (), (0, 4)],
]

# From 256 KiB on NumPy reuses temporaries, which changes the strides of its results.
MOST_ELEMENTS = 16000

OPERATORS = ["+", "+", "+", "-", "-", "*", "*", "/", "//", "%", "&", "|", "^"]
UFUNCS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide"}
UFUNCS |= {"%": "remainder", "&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor"}


class Unsuitable(Exception):
    """The line being written would not be exact, or would not make sense. Another is tried."""


def require(condition):
    if not condition:
        raise Unsuitable


def is_whole(x):
    return bool(np.all(np.isfinite(x)) and np.all(x == np.round(x)))


def exact_range(dtype):
    """Up to here a float dtype holds every integer."""
    return 2.0 ** np.finfo(dtype).nmant


def magnitude(x):
    return np.abs(np.asarray(x).astype(complex))


def broadcasts_to(shape, target):
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(own in (1, other) for own, other in pairs)


class Writer:
    def __init__(self, seed, names, reads=True):
        self.random = random.Random(seed)
        self.names = names
        self.lines = []
        self.arrays = []  # names of arrays that are open
        self.hosts = []  # names of NumPy arrays that share memory with some of them
        self.depth = 0
        self.count = 0
        self.shapes = self.random.choice(SHAPE_FAMILIES)
        self.dtypes = self.random.sample(DTYPES, self.random.randint(1, 3))
        # Each program has its own mix, since some faults need a long stretch without a read.
        usual = {
            self.create: 2,
            self.compute: 10,
            self.name_view: 3,
            self.rebind: 3,
            self.update: 4,
            self.write_out: 2,
            self.store: 3,
            self.reduce: 3,
            self.multiply: 1,
            self.drop: 4,
        }
        reading = {
            self.use_mask: 2,
            self.use_indices: 2,
            self.swap: 0.5,
            self.read: 2,
            self.read_scalar: 0.5,
            self.export: 0.5,
            self.share: 0.5,
            self.write_host: 1,
            self.scope: 1,
            self.borrow: 0.3,
        }
        mix = usual | reading if reads else usual
        self.statements = list(mix)
        self.weights = [weight * self.random.choice([0.05, 1, 1, 3]) for weight in mix.values()]

    def write(self, length):
        while len(self.arrays) < 3:
            self.attempt(self.create)
        self.block(length)
        for name in self.random.sample(self.arrays + self.hosts, len(self.arrays + self.hosts)):
            self.emit(f"see({name})")
        return self.lines

    def block(self, length):
        end = len(self.lines) + length
        while len(self.lines) < end:
            statement = self.random.choices(self.statements, self.weights)[0]
            self.attempt(statement if self.arrays else self.create)

    def attempt(self, statement):
        """What NumPy refuses is left out: errors have tests of their own."""
        try:
            statement()
        except (Unsuitable, TypeError, ValueError, OverflowError, IndexError):
            return

    def emit(self, line):
        exec(line, self.names)
        self.lines.append("    " * self.depth + line)

    def value(self, source):
        result = eval(source, self.names)
        require(np.size(result) <= MOST_ELEMENTS)
        return result

    def new_name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def bind(self, source):
        self.value(source)
        name = self.new_name("a")
        self.emit(f"{name} = {source}")
        self.arrays.append(name)
        return name

    def chance(self, probability):
        return self.random.random() < probability

    # Expressions

    def some_name(self):
        """Mostly a recent and large array, since reductions would soon leave only small ones."""
        large = [name for name in self.arrays if self.names[name].size > 1000]
        names = large if large and self.chance(0.8) else self.arrays
        return self.random.choice(names[-3:] if self.chance(0.5) else names)

    def some_slice(self, length, count=None):
        """A slice of an axis with `count` elements, or with most of them."""
        step = self.random.choice([1, 1, 1, 1, -1, -1, 2, -2, 3])
        if count is None:
            count = max((length + abs(step) - 1) // abs(step) - self.random.randint(0, 2), 0)
        if (count - 1) * abs(step) >= length:
            step = 1 if step > 0 else -1
        if count == 0:
            return "0:0"
        span = (count - 1) * abs(step) + 1
        low = self.random.randint(0, length - span)
        if step > 0:
            return f"{low}:{low + span}:{step}"
        return f"{low + span - 1}:{low - 1 if low else ''}:{step}"

    def sliced(self, source):
        keys = []
        for length in self.value(source).shape:
            if self.chance(0.05):
                keys.append("None")
            if length and self.chance(0.1):
                keys.append(str(self.random.randrange(-length, length)))
            else:
                keys.append(self.some_slice(length) if self.chance(0.6) else ":")
        return f"{source}[{', '.join([*keys, '...'])}]"

    def reshaped(self, source):
        size = self.value(source).size
        shapes = [shape for shape in self.shapes if prod(shape) == size]
        shapes += [(-1,), *[(k, -1) for k in (2, 3, 10) if size % k == 0], (-1, 1)]
        return f"{source}.reshape({self.random.choice(shapes)})"

    def viewed(self, source):
        x = self.value(source)
        kind = self.random.choice("sssttrrfcb")
        if kind == "t":
            return f"{source}.transpose({tuple(self.random.sample(range(x.ndim), x.ndim))})"
        if kind == "f" and x.ndim:
            return f"xp.flip({source}, {self.random.randrange(x.ndim)})"
        if kind == "c" and x.dtype.kind == "c":
            return f"{source}.{self.random.choice(['real', 'imag'])}"
        if kind == "b":
            return f"xp.broadcast_to({source}, {self.random.choice([*self.shapes, (2, *x.shape)])})"
        return self.reshaped(source) if kind == "r" else self.sliced(source)

    def operand(self):
        return self.viewed(self.some_name()) if self.chance(0.25) else self.some_name()

    def fitting(self, shape, name=None):
        """A view that broadcasts to `shape`, cut from any array that is large enough."""
        name = name or self.some_name()
        source = f"{name}.T" if self.chance(0.2) else name
        own = self.value(source).shape
        if broadcasts_to(own, shape) and self.chance(0.7):
            return source
        keys = []
        for axis, length in enumerate(own, len(shape) - len(own)):
            require(length)
            if axis < 0:
                keys.append(str(self.random.randrange(length)))
            else:
                keys.append(self.some_slice(length, shape[axis] if shape[axis] <= length else 1))
        return f"{source}[{', '.join([*keys, '...'])}]"

    def partner(self, shape, name=None):
        """A second operand: a number, an array, or an expression."""
        if self.chance(0.25):
            return self.random.choice(["1", "2", "3", "7", "-1", "0.5", "2.0", "True"])
        if self.hosts and self.chance(0.05):
            return self.fitting(shape, self.random.choice(self.hosts))
        source = self.fitting(shape, name)
        return self.expression(source) if self.chance(0.3) else source

    def check_operator(self, left, operator, right):
        a, b = self.value(left), self.value(right)
        kind = np.result_type(a, b).kind
        if operator in ("/", "//", "%") and kind not in "iub" or operator == "/":
            require(kind != "c" and np.all(b != 0) and np.all(np.isfinite(a) & np.isfinite(b)))
        if operator == "*" and kind == "c":  # NumPy contracts it into multiply-adds
            require(is_whole(a) and is_whole(b) and np.all(magnitude(a) * magnitude(b) < 2**20))

    def check_cast(self, source, dtype):
        x = np.asarray(self.value(source))
        require(x.dtype.kind != "c" or np.dtype(dtype).kind in "cb")
        if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            require(np.all((x.astype(float) >= limits.min) & (x.astype(float) < limits.max)))

    def condition(self, shape):
        left = self.fitting(shape)
        require(self.value(left).dtype.kind != "c")
        return f"({left} {self.random.choice(['<', '>', '==', '!='])} {self.random.randint(0, 3)})"

    def expression(self, source):
        x = self.value(source)
        real = x.dtype.kind != "c"
        kind = self.random.choice("bbbbbbouucwmk")
        if kind == "u" and real:
            form = self.random.choice(["(-{})", "abs({})", "xp.square({})", "xp.floor({})"])
            require(x.dtype != bool)
            return form.format(source)
        if kind == "c":
            dtype = self.random.choice(self.dtypes)
            self.check_cast(source, dtype)
            return f"{source}.astype('{dtype}')"
        if kind == "w":
            return f"xp.where({self.condition(x.shape)}, {source}, {self.otherwise(x)})"
        if kind == "m" and real:
            return f"xp.{self.random.choice(['maximum', 'minimum'])}({source}, {self.otherwise(x)})"
        if kind == "k":
            return f"{source}.copy()"
        pair = [source, self.operand() if kind == "o" else self.partner(x.shape)]
        self.random.shuffle(pair)
        operator = self.random.choice(OPERATORS)
        self.check_operator(pair[0], operator, pair[1])
        return f"({pair[0]} {operator} {pair[1]})"

    def otherwise(self, x):
        """A real operand that needs no range check."""
        source = self.fitting(x.shape) if self.chance(0.7) else str(self.random.randint(0, 5))
        require(np.isrealobj(self.value(source)))
        return source

    def target(self):
        name = self.some_name()
        source = self.sliced(name) if self.chance(0.6) else name
        source = self.viewed(source) if self.chance(0.15) else source
        x = self.value(source)
        require(isinstance(x, np.ndarray) and x.flags.writeable)
        return name, source, x

    # Statements

    def data(self):
        shape, dtype = self.random.choice(self.shapes), self.random.choice(self.dtypes)
        order = self.random.choice("CCCF")
        return f"data({self.random.randrange(1000)}, {shape}, '{dtype}', '{order}')"

    def create(self):
        shape, dtype = self.random.choice(self.shapes), self.random.choice(self.dtypes)
        forms = [f"xp.array({self.data()})"] * 4
        forms += [f"xp.zeros({shape}, '{dtype}')", f"xp.full({shape}, 3, '{dtype}')"]
        forms += [f"(xp.arange({prod(shape)}) % 11).astype('{dtype}').reshape({shape})"]
        forms += [f"xp.arange({prod(shape)}, dtype='int32').reshape({shape})"]
        forms += [f"xp.ones_like({self.some_name()})"] if self.arrays else []
        self.bind(self.random.choice(forms))

    def compute(self):
        source = self.expression(self.operand())
        while self.chance(0.4):
            source = self.expression(self.viewed(source) if self.chance(0.2) else source)
        self.bind(source)

    def name_view(self):
        self.bind(self.viewed(self.some_name()))

    def rebind(self):
        name = self.some_name()
        self.bind(self.expression(name))
        self.forget(name)

    def update(self):
        name, target, x = self.target()
        operator = self.random.choice(OPERATORS)
        other = self.partner(x.shape, name if self.chance(0.4) else None)
        self.check_operator(target, operator, other)
        self.emit(f"{target}{'' if target[-1] != ')' else '[...]'} {operator}= {other}")

    def write_out(self):
        name, target, x = self.target()
        operator = self.random.choice(OPERATORS)
        left, right = self.fitting(x.shape), self.partner(x.shape, name)
        self.check_operator(left, operator, right)
        self.emit(f"xp.{UFUNCS[operator]}({left}, {right}, out={target})")

    def storable(self, x, name):
        source = self.partner(x.shape, name)
        self.check_cast(source, x.dtype)
        value = self.value(source)
        require(np.ndim(value) or np.result_type(value, x) == x.dtype)  # no range check
        return source

    def store(self):
        name, target, x = self.target()
        self.emit(f"{target}[...] = first({self.storable(x, name if self.chance(0.4) else None)})")

    def use_key(self, name, target, key):
        """Reads or writes through a key with arrays."""
        selected = self.value(f"{target}[{key}]")
        if self.chance(0.4):  # the copy settles the layout, in which NumPy is peculiar
            self.bind(f"{target}[{key}].copy()")
        elif self.chance(0.2):
            self.emit(f"{target}[{key}] += {self.random.randint(0, 5)}")
        else:
            source = self.storable(selected, name if self.chance(0.4) else None)
            self.emit(f"{target}[{key}] = first({source})")

    def use_mask(self):
        name, target, x = self.target()
        mask = self.condition(x.shape if self.chance(0.7) else x.shape[:1])
        shape = self.value(mask).shape
        require(shape and shape == x.shape[: len(shape)])
        self.use_key(name, target, mask)

    def indices(self, length, shape):
        """Uploaded, or computed from what may still be pending."""
        require(length)
        if self.chance(0.5):
            return f"xp.array(indices({self.random.randrange(1000)}, {shape}, {length}))"
        source = self.fitting(shape)
        self.check_cast(source, "int64")
        require(self.value(source).ndim == 1)  # else NumPy's order of stores follows the layout
        return f"({source}.astype('int64') % {length})"

    def use_indices(self):
        name, target, x = self.target()
        shape = self.random.choice([(7,), x.shape[:1], *self.shapes])
        require(x.ndim and shape)
        axes = self.random.sample(range(x.ndim), self.random.choice([1, 1, min(x.ndim, 2)]))
        others = prod(length for axis, length in enumerate(x.shape) if axis not in axes)
        require(others * prod(shape) <= MOST_ELEMENTS)
        keys = [self.indices(n, shape) if axis in axes else ":" for axis, n in enumerate(x.shape)]
        self.use_key(name, target, ", ".join(keys))

    def element(self, name):
        shape = self.value(name).shape
        require(shape and prod(shape))
        return f"{name}[{', '.join(str(self.random.randrange(length)) for length in shape)}]"

    def swap(self):
        name = self.some_name()
        require(self.value(name).flags.writeable)
        one, other = self.element(name), self.element(name)
        held = self.bind(one), self.bind(other)
        self.emit(f"{one} = {held[1]}")
        self.emit(f"{other} = {held[0]}")

    def reduce(self):
        source = self.expression(self.operand()) if self.chance(0.4) else self.operand()
        x = self.value(source)
        name = self.random.choice(["sum"] * 5 + ["max", "max", "min", "any", "all", "argmax"])
        name = self.random.choice(["prod", "argmin", "mean"]) if self.chance(0.15) else name
        axis = tuple(k for k in range(x.ndim) if self.chance(0.5))
        if name.startswith("arg") or self.chance(0.6):
            axis = self.random.choice([None, -1, -1, 0]) if x.ndim else None
        if name == "mean":
            require(x.size and x.dtype in (np.float32, np.float64))
        if name in ("sum", "mean") and x.dtype.kind in "fc":
            require(is_whole(x) and np.all(magnitude(x).sum(axis) < exact_range(x.dtype)))
        require(name != "prod" or x.dtype.kind in "iub")
        require(x.dtype.kind != "c" or np.all(np.isfinite(x)))
        keepdims = self.chance(0.6)
        result = f"{source}.{name}(axis={axis}, keepdims={keepdims})"
        if keepdims and self.chance(0.6):
            result = f"({source} {self.random.choice('+-')} {result})"
        self.bind(result)

    def multiply(self):
        left = self.operand()
        a = self.value(left)
        require(a.ndim)
        inner = a.shape[-1]
        right = self.fitting((inner, self.random.choice([1, 3, inner])))
        right = self.random.choice([right, f"{left}.mT" if a.ndim > 1 else left])
        b = self.value(right)
        require(b.ndim and a.size * b.size <= MOST_ELEMENTS * max(inner, 1) ** 2)
        dtype = np.result_type(a, b)
        if dtype.kind in "fc":
            require(is_whole(a) and is_whole(b))
            require(np.all(magnitude(a) @ magnitude(b) < exact_range(dtype)))
        # NumPy orders the batch axes of a product like its operands'; ndres has them in C order.
        self.bind(f"({left} @ {right}){'.copy()' if max(a.ndim, b.ndim) > 2 else ''}")

    def forget(self, name):
        (self.arrays if name in self.arrays else self.hosts).remove(name)
        self.emit(f"del {name}")

    def drop(self):
        require(len(self.arrays) > 3)
        self.forget(self.random.choice(self.arrays + self.hosts))

    def read(self):
        forms = ["see({})"] * 4 + ["sync({})", "sync()"]
        self.emit(self.random.choice(forms).format(self.operand()))

    def read_scalar(self):
        element = self.element(self.some_name())
        self.emit(f"see({element}.item())") if self.chance(0.5) else self.bind(element)

    def export(self):
        source = self.operand()
        require(isinstance(self.value(source), np.ndarray))
        name = self.new_name("h")
        self.emit(f"{name} = export({source})")
        self.hosts.append(name)

    def share(self):
        if not self.hosts or self.chance(0.5):
            self.hosts.append(self.new_name("h"))
            self.emit(f"{self.hosts[-1]} = {self.data()}")
        host = self.random.choice(self.hosts)
        self.bind(f"share({self.sliced(host) if self.chance(0.4) else host})")

    def write_host(self):
        require(self.hosts)
        host = self.random.choice(self.hosts)
        self.emit(f"{self.sliced(host)} = {self.random.randint(0, 9)}")
        if self.chance(0.3):
            self.emit(f"see({host})")

    def open_block(self, header):
        require(self.depth < 3)
        self.lines.append("    " * self.depth + header)
        self.depth += 1
        self.emit("pass")

    def scope(self):
        manager = self.new_name("m")
        self.open_block(f"with scope() as {manager}:")
        self.names[manager] = None
        outer = set(self.arrays)
        self.block(self.random.randint(2, 12))
        for name in [name for name in self.arrays if name not in outer]:
            if self.chance(0.3):
                self.emit(f"keep({manager}, {name})")
            else:
                self.arrays.remove(name)
        self.depth -= 1

    def borrow(self):
        host, name = self.new_name("h"), self.new_name("a")
        self.emit(f"{host} = {self.data()}")
        self.open_block(f"with borrow({host}) as {name}:")
        self.names[name] = self.names[host].view()
        self.arrays.append(name)
        self.block(self.random.randint(2, 8))
        self.depth -= 1
        self.hosts.append(host)
