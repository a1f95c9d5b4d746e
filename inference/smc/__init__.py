"""Sequential Monte Carlo over a model's parameters (Chopin 2002; Del Moral, Doucet, Jasra 2006).

New rows reweight the particles at once (`stream`). When the weights have become uneven, or the
particles have been drawn from too often, they are renewed: by `importance` sampling from a fitted
`mixture` or `funnel` where that is verified to fit, and otherwise by `tempering` with `moves`. A
search for `modes` from fresh starts catches the posterior that has gone where no particle is.
"""
