from .graphs.policy_graph import PolicyGraph as PolicyGraph
from .methods import solve_sampled as solve_sampled
from .saving import save_sampled as save_sampled
from .saving import unpack_sampled as unpack_sampled
from .solution import SampledSolution as SampledSolution
