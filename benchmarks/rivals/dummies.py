"""Least squares with text predictors, from a pandas frame to the estimates, through dummies."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve


def lstsq(preds, frame):
    return np.linalg.lstsq(_dense_design(preds, frame), frame["y"].to_numpy())[0]


def normal_equations(preds, frame):
    design = _dense_design(preds, frame)
    return np.linalg.solve(design.T @ design, design.T @ frame["y"].to_numpy())


def sparse_equations(preds, frame):
    blocks = []
    for values, levels in _columns(preds, frame):
        if levels:
            ones = np.ones(len(values)), values, np.arange(len(values) + 1)
            blocks.append(sparse.csr_array(ones).tocsc()[:, 1:])
        else:
            blocks.append(sparse.csc_array(values[:, None]))
    design = sparse.hstack(blocks, format="csc")
    return spsolve((design.T @ design).tocsc(), design.T @ frame["y"].to_numpy())


DENSE = {"numpy lstsq": lstsq, "numpy normal equations": normal_equations}


def _columns(preds, frame):
    """The intercept and each predictor: numbers and 0, or codes and how many there are."""
    yield np.ones(len(frame)), 0
    for name in preds:
        if pd.api.types.is_numeric_dtype(frame[name]):
            yield frame[name].to_numpy(), 0
        else:
            codes, levels = pd.factorize(frame[name], sort=True)
            yield codes, len(levels)


def _dense_design(preds, frame):
    blocks = [
        np.arange(1, levels)[:, None] == values if levels else values
        for values, levels in _columns(preds, frame)
    ]
    return np.vstack(blocks).T
