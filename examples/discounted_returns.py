"""Discounted returns over episodes that are packed end to end, in one op."""

import numpy as np

import tf_ops

# One row for each environment. An episode that is unfinished at the end takes a value estimate.
REWARDS = [[0.0, 0, 8, 1, 1, 1], [4, 0, 0, 0, 0, 2]]
ENDS_EPISODE = [[False, False, True, False, False, False], [True, False, False, False, False, True]]
VALUE_OF_NEXT_STATE = [6.0, 9.0]


def main(discount: float = 0.5) -> np.ndarray:
    episodes = tf_ops.cumsum(ENDS_EPISODE, axis=1, exclusive=True)
    bootstrap = np.where(np.array(ENDS_EPISODE)[:, -1], 0, VALUE_OF_NEXT_STATE)
    returns: np.ndarray = tf_ops.linear_recurrence(
        discount, REWARDS, axis=1, reverse=True, initial_state=bootstrap, segment_ids=episodes
    ).numpy()
    print(f"Episodes:\n{episodes}\nReturns:\n{returns}")
    return returns


if __name__ == "__main__":
    main()
