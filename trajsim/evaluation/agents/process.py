"""A planner in another process, which is spoken to on its standard input and output."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from trajsim._util.errors import InputError, check_choice
from trajsim.datatypes.arrays import Array
from trajsim.evaluation.agents import protocol
from trajsim.evaluation.agents.protocol import ProtocolError
from trajsim.interfaces.snapshot import Snapshot

PREFIX = "cmd:"
TIMEOUT = 30.0  # seconds for an answer
GOODBYE = 2.0  # seconds for a process to end by itself
LONGEST_ANSWER = 2**22  # characters


def command_of(agent: object) -> list[str] | None:
    """The program and its arguments, if `agent` is `cmd:PROGRAM ...`. No shell is involved."""
    if not (isinstance(agent, str) and agent.startswith(PREFIX)):
        return None
    try:
        words = shlex.split(agent.removeprefix(PREFIX), posix=os.name == "posix")
    except ValueError as error:
        raise InputError(f"{agent}: {error}") from None
    if not (words and (program := shutil.which(os.path.expanduser(words[0])))):  # noqa: PTH111
        raise InputError(f"{agent}: there is no such program, or it may not be run")
    return [program, *words[1:]]


class Process:
    """A reusable NumPy planner that hands each step to a program."""

    reusable = True

    def __init__(self, command: list[str], parameters: Mapping[str, Any], timeout: float) -> None:
        self.parameters, self.timeout = parameters, timeout
        self.extras: list[str] | None = None  # known once it has been greeted
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # so that its own children can be stopped with it
        )
        # A pipe blocks, in writing too, so a thread uses it while this one keeps the time.
        self.thread = ThreadPoolExecutor(1)

    def reset(self, now: Snapshot) -> None:
        """Greet a new process, and note what to tell it of this episode."""
        if self.extras is None:
            self.extras = self._greet(now)
        self.news = list(protocol.beginning(now, self.extras))

    def act(self, now: Snapshot) -> Array:
        """Ask for an action. Raises ProtocolError if none comes."""
        lines, self.news = [*self.news, *protocol.question(now, self.extras or ())], []
        action, self.plans = protocol.heed(self._ask(lines, protocol.LAST_WORDS), now)
        return action

    def close(self) -> None:
        """Ask it to end, and kill it if it does not."""
        if self.child.poll() is None:
            self.thread.submit(self._say_goodbye)
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(GOODBYE)
        self._kill()
        self.thread.shutdown(wait=False)

    def _greet(self, now: Snapshot) -> list[str]:
        first, *_ = self._ask(protocol.greeting(now, self.parameters), None)
        name, version, *extras = [*first.split(), "", ""][: max(len(first.split()), 2)]
        if (name, version) != ("trajsim", str(protocol.VERSION)):
            raise InputError(
                f"the planner answered {first.strip()[:200]!r}, not 'trajsim {protocol.VERSION}'; "
                "see docs/protocol.md"
            )
        for extra in extras:
            check_choice("request of the planner's,", extra, protocol.EXTRAS)
        return extras

    def _ask(self, lines: Iterable[str], last_words: tuple[str, ...] | None) -> list[str]:
        """The lines of the answer, up to one that begins with a last word; with None, one line."""
        answer = self.thread.submit(self._exchange, "".join(f"{x}\n" for x in lines), last_words)
        try:
            return answer.result(self.timeout)
        except TimeoutError:
            self._kill()
            raise ProtocolError(
                f"the planner gave no answer in {self.timeout:g} s; does it flush its output?"
            ) from None
        except (OSError, EOFError):
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(GOODBYE)
            raise ProtocolError(f"the planner ended with status {self.child.poll()}") from None

    def _exchange(self, question: str, last_words: tuple[str, ...] | None) -> list[str]:
        assert self.child.stdin and self.child.stdout
        self.child.stdin.write(question)
        self.child.stdin.flush()
        lines, room = [], LONGEST_ANSWER
        while line := self.child.stdout.readline(room):
            lines.append(line)
            if not (room := room - len(line)):
                raise ProtocolError(f"the planner's answer is over {LONGEST_ANSWER:,} characters")
            if last_words is None or (line.split(maxsplit=1) or [""])[0] in last_words:
                return lines
        raise EOFError

    def _say_goodbye(self) -> None:
        assert self.child.stdin
        with suppress(OSError), self.child.stdin:
            self.child.stdin.write("close\n")

    def _kill(self) -> None:
        with suppress(OSError):
            if hasattr(os, "killpg") and self.child.returncode is None:
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.kill()
        self.child.wait()
        for pipe in (self.child.stdin, self.child.stdout):
            assert pipe
            self.thread.submit(pipe.close)
