"""The alternative to the drafting network: a Gaussian hidden Markov model fitted to each machine by itself.

It sees level and roughness twice a second. What is known of any machine tool sets its first means (the order of the
levels), forbids most transitions, and doubles each working state for an auxiliary that cycles by itself.
"""

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy import ndimage

from millsight.state.models.ratios import Scale

FOLLOWS = {0: [1], 1: [2], 2: [0, 3], 3: [2, 4], 4: [3, 5], 5: [3, 4, 5]}
FIT_FRAMES = 20_000


def draft_with_hmm(signals, rate_hz, *, iterations=10, params="mct"):
    """The likeliest state of each sample of each of one machine's signals."""
    readings = np.concatenate(signals)
    size, hop = Scale.fit(readings[~np.isnan(readings)]).size, max(1, round(rate_hz / 2))
    frames = [_frames(signal / size, hop) for signal in signals]
    every = np.concatenate(frames)
    states, model = _first_guess(every, iterations, params)
    lengths = np.diff(np.cumsum([0, *map(len, frames)]).clip(0, FIT_FRAMES))
    model.fit(every[:FIT_FRAMES], lengths[lengths > 0])
    return [states[model.predict(own)].repeat(hop)[: len(signal)] for own, signal in zip(frames, signals, strict=True)]


def _frames(signal, hop):
    known = np.flatnonzero(~np.isnan(signal))
    signal = np.interp(np.arange(len(signal) + -len(signal) % hop), known, signal[known]).clip(0, 50)
    level = np.median(signal.reshape(-1, hop), axis=1)
    changes = np.abs(np.diff(signal, prepend=signal[0])).reshape(-1, hop).mean(1)
    return np.stack([np.log(level + 0.05), np.log(ndimage.median_filter(changes, 3) + 1e-3)], 1)


def _first_guess(frames, iterations, params):
    level = np.exp(frames[:, 0]) - 0.05
    on = level > 0.1
    floor, top = np.quantile(level[on], [0.03, 0.95])
    calm, rough = np.quantile(frames[on, 1], [0.1, 0.9])
    ladder = [(2, 0, 0), (3, 0.25, 0.3), (4, 0.4, 0.5), (5, 0.55, 0.8), (5, 0.9, 1)]
    hidden = [(0, 0, 0.01, calm - 1), (1, 0, 0.6 * floor, calm)] + [
        (state, cooling, floor + height * (top - floor) + cooling * 0.4 * floor, calm + share * (rough - calm))
        for state, height, share in ladder
        for cooling in (0, 1)
    ]
    states, cooling, levels, roughness = np.array(hidden).T
    follows = np.array([[after in FOLLOWS[before] for after in states] for before in states])
    same = cooling[:, None] == cooling
    moves = 0.03 * follows * np.where(same, 1, 0.01) + 0.003 * (states[:, None] == states) + np.eye(len(states))
    means = np.stack([np.log(levels + 0.05), roughness], 1)
    model = GaussianHMM(
        len(states),
        n_iter=iterations,
        params=params,
        init_params="",
        means_prior=means,
        means_weight=5,
        covars_prior=0.1,
        covars_weight=3,
        transmat_prior=1 + 10 * moves,
    )
    model.startprob_, model.transmat_ = np.full(len(states), 1 / len(states)), moves / moves.sum(1, keepdims=True)
    model.means_, model.covars_ = means, np.tile([0.02, 0.3], (len(states), 1))
    return states.astype(np.int8), model
