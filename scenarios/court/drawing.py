"""The court from above."""

from trajsim.viewer.look import ORANGE, PINK, SKY, SQUARE, WHITE, Look, Symbol


class CourtLook(Look):
    """A wooden floor with its markings; attackers are discs and defenders squares."""

    ground = (88, 64, 44)
    features = {"floor": ground, "key": (70, 48, 38), "marking": (176, 158, 136)}
    symbols = {
        "offence": Symbol(PINK),
        "defence": Symbol(SKY, SQUARE),
        "ball": Symbol(ORANGE, size=0.14, least=3),
    }
    robot = Symbol(WHITE, least=5)
    line_width = 0.05
    trail = 1.0
