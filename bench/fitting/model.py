"""The estimates of stored candidates, as a function of the constants, and the fit."""

import numpy as np
import scipy.optimize

from .library import Device

HELD_OUT = 4  # one problem in so many is left out of the fit

# The loss is the picks' regret, plus the errors of the estimates within each problem, plus those
# of their level, plus the pull of the constants to where they started. All are of logarithms.
SOFTNESS, WITHIN, LEVEL, PULL = 0.04, 2.0, 0.3, 0.05
ROUNDS, LONGEST_STEP, PROBE = 6, 0.3, 0.05


class Model:
    def __init__(self, card, problems):
        self.device = Device.described(card["rates"])
        self.labels, rows, leaves = [], [], {}
        for number, (problem, times) in problems.items():
            for (policy, notes), us in times.items():
                own, terms = self.device.terms(problem, policy) or (np.inf, [])
                for (name, child, runs), note in zip(terms, notes.split(), strict=False):
                    if note.startswith("~"):
                        own += runs * float(note[1:]) * 1e-6
                    else:
                        words, leaning = note.split("*")
                        choice = [*map(int, words.split(",")), *[0] * 12][:12]
                        weight = runs * float(leaning)
                        leaves.setdefault(name, []).append((len(rows), weight, child, choice))
                rows.append((number, own, us * 1e-6))
                self.labels.append(f"{problem} {policy}")
        numbers, self.fixed, seconds = map(np.array, zip(*rows, strict=True))
        self.measured = np.log(seconds)
        self.starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        self.sizes = np.diff(self.starts, append=len(rows))
        self.held_out = numbers[self.starts] % HELD_OUT == 0
        self.leaves = {}
        for name, terms in leaves.items():
            at, runs, children, choices = zip(*terms, strict=True)
            self.leaves[name] = at, np.array(runs), b"".join(children), np.array(choices, np.int32)
        self.parts = {name: self.part(name) for name in self.leaves}

    def part(self, name):
        at, runs, children, choices = self.leaves[name]
        return np.bincount(
            at, runs * self.device.estimate(name, children, choices), len(self.fixed)
        )

    def refresh(self, constants):
        """After that family's constants have changed."""
        if constants.family in self.leaves:
            self.parts[constants.family] = self.part(constants.family)

    def estimates(self):
        """Logarithms. A candidate that the library no longer offers counts as taking a minute."""
        return np.log(np.minimum(self.fixed + sum(self.parts.values()), 60))

    def each(self, function, values):
        """A reduction over each problem's candidates, given back to all of them."""
        return np.repeat(function.reduceat(values, self.starts), self.sizes)

    def picks(self):
        parts = np.split(self.estimates(), self.starts[1:])
        return self.starts + [np.argmin(part) for part in parts]

    def regrets(self):
        return self.measured - self.each(np.minimum, self.measured)

    def ratios(self, held_out):
        """Each pick's time over that of the best candidate."""
        regrets = self.regrets()
        return {self.labels[i]: np.exp(regrets[i]) for i in self.picks()[self.held_out == held_out]}

    def varied(self, change, observe):
        """What is observed with each constant changed in turn, by its family and name."""
        for constants in self.device.constants:
            for i, name in enumerate(constants.names):
                value = constants.values[i]
                constants.values[i] = change(value)
                self.refresh(constants)
                yield f"{constants.family}.{name}", observe()
                constants.values[i] = value
            self.refresh(constants)

    def loss(self, estimates):
        """And its gradient."""
        counts = np.repeat(~self.held_out, self.sizes) * (estimates < 0)
        regrets = self.regrets()
        harm = regrets + 4 * regrets**2
        odds = np.exp((self.each(np.minimum, estimates) - estimates) / SOFTNESS)
        odds /= self.each(np.add, odds)
        expected = self.each(np.add, odds * harm)
        # Candidates far behind the best matter less.
        weights = np.exp(-2 * regrets) * (estimates < 0) + 1e-12
        weights /= self.each(np.add, weights)
        errors = estimates - self.measured
        level = self.each(np.add, weights * errors)
        within = errors - level
        loss = odds * harm + weights * (WITHIN * within**2 + LEVEL * level**2)
        gradient = odds * (expected - harm) / SOFTNESS + 2 * weights * (
            WITHIN * within + LEVEL * level
        )
        return counts @ loss, counts * gradient

    def move(self, values):
        for constants in self.device.constants:
            count = len(constants.names)
            constants.values[:], values = values[:count], values[count:]
            self.refresh(constants)

    def fit(self):
        """Each round minimises the loss of the estimates' linear approximation."""
        start = np.concatenate([constants.values for constants in self.device.constants])
        moved = np.zeros(len(start))
        for turn in range(ROUNDS):
            here = self.estimates()
            probes = self.varied(lambda value: value * np.exp(PROBE), self.estimates)
            slopes = np.array([(there - here) / PROBE for _, there in probes])

            def objective(step, here=here, slopes=slopes, moved=moved):
                loss, gradient = self.loss(here + step @ slopes)
                away = moved + step
                return loss + PULL * away @ away, slopes @ gradient + 2 * PULL * away

            reach = LONGEST_STEP * (1 - turn / ROUNDS)
            bounds = [(-reach, reach)] * len(start)
            moved = moved + scipy.optimize.minimize(objective, 0 * moved, jac=True, bounds=bounds).x
            self.move(start * np.exp(moved))
        self.move(np.array([float(f"{value:.3g}") for value in start * np.exp(moved)]))

    def sway(self):
        """For each constant, how many picks change when it is halved, or when it is doubled."""
        picks = self.picks()
        halved, doubled = (
            dict(self.varied(lambda value, by=by: value * by, lambda: self.picks() != picks))
            for by in (0.5, 2)
        )
        return {name: int(sum(halved[name] | doubled[name])) for name in halved}
