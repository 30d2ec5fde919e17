"""A plain function of the Gymnasium observation: head for the goal, and shy away from the nearest.

trajsim evaluate court --agent examples/function_planner.py:shy --predictor none
"""


def shy(observation):
    velocity, wanted = observation["robot"][:2], observation["robot"][2:4]
    neighbours = observation["neighbours"].reshape(16, -1)
    miss, nearness, size = neighbours[:, 4:6], neighbours[:, 7:8], neighbours[:, 8:9]
    threat = nearness * (size > 0) * (1 - abs(miss).max(1, keepdims=True)) ** 2
    return 8 * (1.3 * wanted - velocity) - 4 * (threat * miss / (abs(miss) + 0.05)).sum(0)
