"""One decision tree per column, on the other columns with their gaps at the mean."""

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.chain import Chain, Examples, Model
from reknit.imputers.methods.parts.features import Features
from reknit.imputers.methods.parts.regressions import fit_constant, fit_estimator


class Tree(Method):
    name = "tree"

    def __init__(self, min_samples_leaf: int = 10) -> None:
        self.min_samples_leaf = min_samples_leaf

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task, self.features = task, Features.standard(codes, task.columns)
        chain = Chain(self.features, codes)
        self.trees = {position: self._grow(chain.examples(position)) for position in chain.order()}

    def guess(self, codes: Floats) -> Floats:
        return Chain(self.features, codes).run([self.trees], feed_back=False)

    def _grow(self, examples: Examples) -> Model:
        if examples.is_trivial:
            return fit_constant(examples)
        kind = DecisionTreeClassifier if examples.is_label else DecisionTreeRegressor
        tree = kind(min_samples_leaf=self.min_samples_leaf, random_state=self.task.seed)
        return fit_estimator(examples.common(), tree)
