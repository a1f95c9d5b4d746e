"""The instruction set of tapes."""

from enum import IntEnum, auto


class Op(IntEnum):
    """An instruction is (op, out, a, b, c). Below, x, y, z are the registers a, b, c; s and t are
    the scalars b and c: one of the row's if the index is positive or 0, otherwise a constant."""

    AFFINE = auto()  # x * s + t
    AXPY = auto()  # x * s + z
    MULTIPLY_ADD = auto()  # x * y + z
    MULTIPLY = auto()
    ADD_SCALED_TO = auto()  # out += x * s
    ADD_PRODUCT_TO = auto()  # out += x * y
    FILL = auto()  # s
    GATHER = auto()  # register a + s, of c
    SCATTER = auto()  # register out + s, of c, += x
    LOOKUP = auto()  # constant b + x, of c
    DOTS = auto()  # a block of registers = for each row, c registers . as many scalars
    FROM_BLOCK = auto()  # this row's register of the block a
    TO_BLOCK = auto()  # this row's register of the block out = x
    ADD_DOTS_TO = auto()  # c registers += for each row, its register of the block a * c scalars
    POSITION = auto()  # coordinate b + row * c
    COLUMN = auto()  # the rows' column b
    WEIGHT = auto()
    STORE = auto()  # output b + row * c = x
    STORE_SCALAR = auto()  # the rows' scalar b = x
    # From here on, pure functions of x, y, z.
    DIVIDE = auto()
    SCALE = auto()  # x * y, but 0 where x is 0
    WHERE = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    ABS = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    SIGMOID = auto()
    SOFTPLUS = auto()
    LGAMMA = auto()
    DIGAMMA = auto()
    EXPM1 = auto()
    TANH = auto()
    SIN = auto()
    COS = auto()
    ATAN = auto()
    # The C library's, which are slower than EXP and LOG, and round as torch does.
    EXACT_EXP = auto()
    EXACT_LOG = auto()
    LOG2 = auto()
    LOG10 = auto()
    POWER = auto()
    FMOD = auto()
    ERF = auto()
    ERFC = auto()
    LOG_NDTR = auto()
    NDTRI = auto()
    GAMMA_BELOW = auto()  # the share of a gamma distribution of shape x that is below y
    GAMMA_ABOVE = auto()
