# mine.py
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import pmlbench


@pmlbench.register("mine")
class MineMethod(pmlbench.Method):
    """Fits a ridge regression to the candidates, each weighted by the votes of the row's neighbours."""

    neighbors: int = 20  # how many rows vote
    search_space = {"neighbors": pmlbench.Choice(5, 10, 20, 50)}
    card = pmlbench.Card(title="Vote-Ridge")

    def fit(self, features, candidates):
        rows, candidates = self.begin_fit(features, candidates)  # [n, d] and [n, C]
        voters = KNeighborsRegressor(min(self.neighbors, len(rows)), algorithm="brute").fit(rows, candidates)
        self.model_ = Ridge().fit(rows, candidates * voters.predict(rows))
        return self

    def decision_function(self, features):
        return self.model_.predict(self.check_features(features))  # [n, C]
