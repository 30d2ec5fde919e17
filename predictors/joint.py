"""`joint`: K futures of the whole scene with their probabilities, in one pass.

Each agent is a token, and attention across agents encodes the scene. K learned mode vectors give
each agent an intent for each future; it hears the others' intents in that future, so that they
agree, and ends as the control points of a Bézier curve. Who listens to whom is found only once.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from trajsim._util.errors import InputError
from trajsim._util.trees import replaced
from trajsim._util.vectors import rotate
from trajsim.datatypes.forecast import Forecast, History, miss
from trajsim.forecasting.metrics import kernel_surprise
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Task

from . import conditions, features, learned, objectives
from .features import Pose
from .layers import AttentionBlock, bezier_basis, full_precision, has_bfloat16, mlp
from .site_reader import SiteReader

HEADS, EDGE_WIDTH, OCTAVES = 4, 16, 4
LOSERS = 0.02  # weight of the futures that lose, so that none of them strays
SCENE_SURPRISE, OWN_SURPRISE, KERNEL_SURPRISE = 0.02, 0.015, 0.02  # weights of the likelihoods
ALONE = 4.0  # lowers the logits of companions, so that training starts with hardly any
TRESPASS = 1.0  # weight of a metre outside the bounds, beside one of error


class _Scene(NamedTuple):
    tokens: Tensor  # (B, N, W)
    intent: Tensor  # (B, N, W) before a mode is applied
    listens: Tensor  # (B, N, N) how much agent i heeds agent j's intent
    moves: Tensor  # (B, N, H - 1, D) in typical steps
    pose: Pose
    valid: Tensor  # (B, N)
    drawn: Tensor | None  # (B, N, D, F) metres by which companions' given paths draw it aside


class Joint(learned.LearnedPredictor):
    """An attention model that gives K weighted futures of the whole scene, as Bézier curves."""

    name = "joint"
    has_bfloat16 = False
    capturable = matches_classes = True
    habits = ("agent_share", "height_weight", "bridge_gaps", "spread", "own_weights")

    @dataclass(frozen=True)
    class Options(learned.ModelOptions):
        width: Annotated[int, Field(gt=0, le=1024, multiple_of=HEADS)] = 64
        depth: Annotated[int, Field(gt=0, le=16)] = 2
        control_points: Annotated[PositiveInt, Field(le=32)] = 8
        dropout: learned.Share = 0.0
        agent_share: learned.Share = 0.0  # of the loss that takes each agent's own best future
        height_weight: PositiveFloat = 1.0  # of an error in height, against one over the ground
        bridge_gaps: bool = False  # interpolate across lost detections
        spread: bool = False  # forecast its own misses
        own_weights: bool = False  # give each agent its own probabilities; it needs `spread`
        paced: bool = False  # measure each agent's track in its own speed
        site: bool = False  # read the map and the precedents, and forecast newcomers
        revealed: learned.Share = 0.0  # of training scenes with future points given
        company: bool = False  # follow a companion's given path; it needs `revealed`

        def __post_init__(self) -> None:
            if self.own_weights and not self.spread:
                raise InputError("own_weights needs spread")
            if self.company and not self.revealed:
                raise InputError("company needs revealed")

    options: Options
    basis: Tensor
    frequencies: Tensor
    usual_miss: Tensor  # (F,) metres: where the spread starts from

    def __init__(self, task: Task, scales: learned.Scales, options: Options) -> None:
        super().__init__(task, scales, options)
        width, dimensions, moves = options.width, task.dimensions, task.horizon.observed - 1
        self.fixed_map = task.symmetry.fixed_map
        own = moves * (2 * dimensions + 1) + len(task.classes) + task.context
        placed = dimensions * (2 + 2 * OCTAVES) + 2 + task.context
        self.embed = mlp(own + placed * self.fixed_map, 2 * width, width)
        self.relate = nn.Sequential(
            nn.Linear(2 * dimensions + 2, EDGE_WIDTH), nn.ReLU(inplace=True)
        )
        self.bias = nn.Linear(EDGE_WIDTH, HEADS * options.depth + 1)
        self.encoder = nn.ModuleList(
            AttentionBlock(width, HEADS, options.dropout, EDGE_WIDTH) for _ in range(options.depth)
        )
        self.modes = nn.Parameter(torch.randn(task.samples, 2 * width) * 0.5)
        self.intend = nn.Linear(width, width + 2 * EDGE_WIDTH)
        self.decide = mlp(2 * width, 2 * width, width)
        self.norm = nn.LayerNorm(width)
        # On a fixed map a curve has a part in the agent's frame and a part in the map's.
        self.curve = nn.Linear(width, (1 + self.fixed_map) * options.control_points * dimensions)
        self.inertia = nn.Linear(moves, options.control_points, bias=False)
        self.score = mlp(width, width, 1)
        self.doubt = nn.Linear(width, task.horizon.future) if options.spread else None
        self.own_score = nn.Linear(width, 1) if options.own_weights else None
        self.embed_pace = nn.Linear(1, 2 * width, bias=False) if options.paced else None
        self.reads_site, self.conditional = options.site, options.revealed > 0
        if self.reads_site:
            self.read_site = SiteReader(dimensions, 2 * width)
        if self.conditional:
            self.read_given = conditions.ConditionReader(
                dimensions, 2 * width, EDGE_WIDTH, options.company
            )
        self.companion = mlp(EDGE_WIDTH, EDGE_WIDTH, 1) if options.company else None
        with torch.no_grad():
            for parameter in self.doubt.parameters() if self.doubt is not None else ():
                parameter.zero_()
            self.curve.weight.mul_(0.1)
            self.curve.bias.zero_()
            self.inertia.weight.zero_()
        self.constant("basis", bezier_basis(options.control_points, task.horizon.future))
        self.constant("frequencies", 2.0 ** torch.arange(OCTAVES) * math.pi / 2)
        ahead = torch.arange(1, task.horizon.future + 1) / task.horizon.future
        self.constant("usual_miss", 0.25 * scales.travel * ahead**1.3)

    def train(self, mode: bool = True) -> Self:
        self.has_bfloat16 = has_bfloat16(self.modes.device)  # compiled code could not ask
        return super().train(mode)

    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        # Eager, the casts would cost what they save. It was trained in this precision.
        fast = torch.compiler.is_compiling() and self.has_bfloat16
        with torch.autocast(history.seen.device.type, torch.bfloat16) if fast else nullcontext():
            scene = self._encode(history)
            travelled, tokens = self._decode(scene, self.modes[None])
        logits = self._logits(scene, tokens)
        if samples < logits.shape[1]:
            logits, likeliest = logits.topk(samples)
            rows = torch.arange(logits.shape[0], device=logits.device)[:, None]
            travelled, tokens = (
                travelled[rows, likeliest],
                tokens[rows, :, likeliest].transpose(1, 2),
            )
        position = (scene.pose.now[:, None, :, :, None] + travelled).mT
        if history.given is not None:
            position = conditions.through_given(position, history)
        made = Forecast(position[..., :steps, :], logits.softmax(1), history.valid, history.dt)
        return replaced(
            made,
            spread=self._spread(tokens)[..., :steps] if self.options.spread else None,
            own_weight=self._own_logits(tokens).softmax(1) if self.options.own_weights else None,
            newcomers=history.site.newcomers() if self.reads_site and history.site else None,
        )

    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        """The best future's error, a little of the rest, and the surprise at which and how far."""
        options, share = self.options, self.options.agent_share
        batch = conditions.reveal(batch, options.revealed) if self.conditional else batch
        scene = self._encode(batch.history)
        now = scene.pose.now[:, None, :, :, None]
        truth = batch.future.mT.contiguous()[:, None] - now
        steps, counted = len(step_weight), batch.scored.any(-1)[:, None]
        last = torch.arange(steps, device=truth.device) == steps - 1
        weight = batch.scored * step_weight * (1 / steps + 0.3 * last)  # ADE + 0.3 FDE

        def errors(travelled: Tensor) -> Tensor:
            metres = objectives.distance(travelled - truth, weight, options.height_weight)
            return metres / self.scales.travel

        with torch.set_grad_enabled(share > 0):
            travelled, tokens = self._decode(scene, self.modes[None])
            error = errors(travelled)
        won = objectives.winner(error.sum(2, keepdim=True)).lerp(objectives.winner(error), share)
        log_weight = self._logits(scene, tokens).log_softmax(1)
        total = -SCENE_SURPRISE * ((won * counted).sum(2) * log_weight).sum()
        if options.spread:
            missed = miss((travelled.detach() - truth).mT) + 0.01 * self.scales.step
            own = (
                self._own_logits(tokens) if options.own_weights else log_weight.detach()[..., None]
            )
            mixture = missed, self._spread(tokens), own.log_softmax(1), weight, truth.shape[3]
            total = total + OWN_SURPRISE * objectives.surprise(*mixture).sum()
            if options.own_weights:  # so that the futures stand for the density, with no spread
                some = (each[..., ::3] for each in (travelled, truth[:, 0], batch.scored))
                futures, true, scored = some
                each = kernel_surprise(futures, own.softmax(1), true)
                total = total + KERNEL_SURPRISE * (each * scored).mean(-1).sum()
        if share > 0:
            total = total + (error * (won + LOSERS / len(self.modes))).sum()
        else:
            # Only the winner and one future at random need gradients: that halves the work.
            winner = error.sum(2).argmin(1)
            chosen = torch.stack([winner, torch.randint_like(winner, len(self.modes))], 1)
            error = errors(travelled := self._decode(scene, self.modes[chosen])[0])
            total = total + error[:, 0].sum() + LOSERS * error[:, 1].sum()
        if (site := batch.history.site) and site.atlas.terrain and self.task.dimensions == 2:
            outside = objectives.trespass(site, now + travelled, now + truth, weight)
            total = total + TRESPASS / self.scales.travel * outside.mean(1).sum()
        return total / counted.sum().clamp(min=1)

    @torch.no_grad()
    def temper(self, temperature: float) -> None:
        """Divide the futures' logits by this from now on."""
        for parameter in self.score[-1].parameters():
            parameter.div_(temperature)

    def _translated(self, source: Self) -> dict[str, Tensor]:
        """The source's weights for this task.

        Classes go by name, and a new one starts as their mean. A new map starts blank.
        """
        weights, task, known = source.state_dict(), self.task, source.task.classes
        track = (task.horizon.observed - 1) * (2 * task.dimensions + 1)
        own, kinds, rest = weights["embed.0.weight"].tensor_split([track, track + len(known)], 1)
        kinds = torch.stack(
            [
                kinds[:, known.index(name)] if name in known else kinds.mean(1)
                for name in task.classes
            ],
            1,
        )
        rest = rest if source.shares_map(task) else rest[:, : task.context]
        first = torch.cat([own, kinds, rest], 1)
        blank = self.get_parameter("embed.0.weight").shape[1] - first.shape[1]
        weights["embed.0.weight"] = functional.pad(first, (0, blank))
        if not source.shares_map(task):
            for name in ("curve.weight", "curve.bias"):
                own = weights[name].chunk(1 + source.fixed_map)[0]
                weights[name] = torch.cat([own, *[torch.zeros_like(own)] * self.fixed_map])
        modes = weights["modes"][torch.arange(task.samples) % len(source.modes)]
        modes[len(source.modes) :] += 0.1 * torch.randn_like(modes[len(source.modes) :])
        return weights | {"modes": modes}

    def _encode(self, history: History) -> _Scene:
        if self.options.bridge_gaps:
            past = features.bridged(history)
            moves = past.diff(dim=2) * (self.gain / self.scales.step)
        else:
            past, moves = history.filled(), self.moves(history)
        valid, move, unit = history.valid, moves[:, :, -1], self.scales.step / self.gain
        pace = Pose.pace_of(move) if self.options.paced else torch.ones_like(move[..., 0])
        pose = Pose(past[:, :, -1], features.facing_of(past), move, pace, unit)
        own = self.embed[0](self._describe(history, past, moves, pose))
        place, (cos, sin) = (pose.now - self.centre) / (2 * unit), pose.facing[:, :, None].unbind(3)
        edges = self.relate[0](features.pairs(place, move, cos, sin))
        if self.embed_pace is not None:
            own = own + self.embed_pace(pace.log()[..., None])
        if self.reads_site:
            own = own + self.read_site(history, pose)
        drawn = None
        if history.given is not None:
            told = self.read_given(history, pose)
            if self.companion is not None:
                heed = self.companion(edges.relu())[..., 0] - ALONE
                with full_precision(heed):
                    drawn = conditions.followed(told, heed) * unit[:, None]
            own, edges = own + told.own, edges + told.pairs
        tokens, edges = self.embed[2](own.relu_()).float(), edges.relu_()
        bias = self.bias(edges).masked_fill(~valid[:, None, :, None], -1e4)
        *biases, mode_bias = bias.permute(0, 3, 1, 2).split(HEADS, 1)
        for block, block_bias in zip(self.encoder, biases, strict=True):
            tokens = block(tokens, block_bias, edges)
        tokens = self.norm(tokens)
        intent, query, key = self.intend(tokens).split([tokens.shape[-1], *[EDGE_WIDTH] * 2], -1)
        listens = (query @ key.mT * EDGE_WIDTH**-0.5 + mode_bias[:, 0]).softmax(-1)
        return _Scene(tokens, intent, listens, moves, pose, valid, drawn)

    def _decode(self, scene: _Scene, modes: Tensor) -> tuple[Tensor, Tensor]:
        """Modes (B or 1, K, 2 W) to metres travelled (B, K, N, D, F), and tokens (B, N, K, W)."""
        gain, shift = modes[:, None].to(scene.intent.dtype).chunk(2, -1)
        intent = torch.addcmul(shift, scene.intent[:, :, None], 1 + gain).relu_()  # (B, N, K, W)
        heard = (scene.listens @ intent.flatten(2)).view_as(intent)
        decided = self.decide(torch.cat([intent, heard], -1))
        with full_precision(decided):
            tokens = decided + scene.tokens[:, :, None]
            shape = (-1, self.task.dimensions, self.basis.shape[1])
            curves = self.curve(tokens).unflatten(-1, shape).transpose(1, 2)
            cos, sin = scene.pose.facing[:, None, :, :, None].unbind(3)
            x, y, *z = curves[:, :, :, 0].unbind(3)
            control = torch.stack([cos * x - sin * y, sin * x + cos * y, *z], 3)
            if self.fixed_map:
                control = control + curves[:, :, :, 1]
            if self.options.paced:
                control = control * scene.pose.pace[:, None, :, None, None]
            control = control + self.inertia(scene.moves.mT)[:, None]
            travelled = (control * (self.scales.travel / self.gain[:, None])) @ self.basis.T
            return travelled if scene.drawn is None else travelled + scene.drawn[:, None], tokens

    def _logits(self, scene: _Scene, tokens: Tensor) -> Tensor:
        """(B, K) the futures' logits, from each one's mean token."""
        share = scene.valid / scene.valid.sum(1, keepdim=True).clamp(min=1)
        summary = share[:, None] @ tokens.detach().flatten(2)
        return self.score(summary.view(share.shape[0], -1, tokens.shape[-1]))[..., 0].float()

    def _spread(self, tokens: Tensor) -> Tensor:
        """The expected miss (B, K, N, F) in metres, from tokens (B, N, K, W)."""
        assert self.doubt is not None
        return (self.doubt(tokens).float().clamp(-6, 4).exp() * self.usual_miss).transpose(1, 2)

    def _own_logits(self, tokens: Tensor) -> Tensor:
        """(B, K, N) each agent's logits of the futures."""
        assert self.own_score is not None
        return self.own_score(tokens)[..., 0].float().mT

    def _describe(self, history: History, past: Tensor, moves: Tensor, pose: Pose) -> Tensor:
        """(B, N, features): each agent's track in its own frame and, on a fixed map, its place."""
        cos, sin = pose.facing[:, :, None].unbind(3)
        trail = (past[:, :, :-1] - past[:, :, -1:]) * (self.gain / (4 * self.scales.step))
        classes = torch.arange(len(self.task.classes), device=past.device)
        wind = self.wind(history)
        parts = [
            rotate(torch.cat([moves, trail], 2), cos, -sin).flatten(2) / pose.pace[..., None],
            history.seen[..., :-1].float(),
            (history.kind[..., None] == classes).float(),
            rotate(wind, cos[..., 0], -sin[..., 0]) if self.task.context else wind,
        ]
        if self.fixed_map:
            place = (past[:, :, -1] - self.centre) * (self.gain / self.scales.extent)
            phase = (place[..., None] * self.frequencies).flatten(2)
            parts += [place, phase.sin() / 2, phase.cos() / 2, pose.move, pose.facing, wind]
        return torch.cat(parts, -1)
