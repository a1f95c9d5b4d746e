from .ensemble import Ensemble as Ensemble
from .posterior import POMDPPosterior as POMDPPosterior
from .posterior import learn as learn
