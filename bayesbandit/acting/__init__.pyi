from .evaluation import ReturnEstimate as ReturnEstimate
from .evaluation import evaluate as evaluate
from .evaluation import run_episode as run_episode
from .exports import write_alpha as write_alpha
from .exports import write_policy_xml as write_policy_xml
from .graph import policy_graph as policy_graph
from .saving import load_solution as load_solution
from .saving import save_solution as save_solution
