"""Ends a process together with its descendants.

Run as a script, this file is the *reaper* of `standin/processes.py`: the parent of a user's
program, which outlives whoever started it and so can clean up even after a SIGKILL. It must start
quickly and without site-packages, so it imports only a few standard modules. With `--kill PID` it
ends that tree, for `build/compilers/process.py`.
"""

import marshal
import os
import select
import signal
import sys
import time

# How long a program may take to end by itself after it has been sent a signal.
_GRACE_SECONDS = 2
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def how_it_ended(status: int) -> str:
    """Describes a `subprocess` return code, for a sentence whose subject is the process."""
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def kill_tree(root: int) -> None:
    for pid in [root, *_descendants(root)]:
        _kill(pid, signal.SIGKILL)


def _kill(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _descendants(root: int) -> dict[int, str]:
    """The name of each living descendant, by its id."""
    children: dict[int, dict[int, str]] = {}
    for entry in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{entry}/stat", errors="replace") as file:  # noqa: PTH123
                name, _, fields = file.read().partition("(")[2].rpartition(")")
        except OSError:
            continue
        # A process whose first thread has ended shows as a zombie while its other threads run.
        if (words := fields.split()) and (words[0] != "Z" or int(words[17]) > 1):
            children.setdefault(int(words[1]), {})[int(entry)] = name
    found: dict[int, str] = {}
    parents = [root]
    while parents:
        below = children.pop(parents.pop(), {})
        found |= below
        parents += below
    return found


def _start(command: list[str], environment: dict[str, str]) -> int:
    """Starts the program, or raises OSError. Its orphans become children of this process."""
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    failure, report = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            # Python ignores these two, and an ignored signal stays so across exec.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(command[0], command, environment)
        except OSError as error:
            os.write(report, bytes([error.errno or 0]))
        finally:
            os._exit(127)
    os.close(report)
    if number_of_error := os.read(failure, 1):
        raise OSError(number_of_error[0], "")
    return pid


def _reap(statuses: dict[int, int]) -> bool:
    """Collects the children that have ended, and returns whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _wait(program: int, control: int, statuses: dict[int, int]) -> None:
    """Passes signals on until the program ends, its time is up, or `control` is closed."""
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    deadline = None
    while _reap(statuses) and program not in statuses:
        left = None if deadline is None else max(0.0, deadline - time.monotonic())
        ready = select.select([control, woken], [], [], left)[0]
        if woken in ready:
            os.read(woken, 4096)
        elif ready and (number := os.read(control, 1)):
            _kill(program, number[0])
            deadline = deadline or time.monotonic() + _GRACE_SECONDS
        else:
            return


def _kill_the_rest(statuses: dict[int, int]) -> list[str]:
    """Kills every descendant, even one that forks meanwhile, and returns their names."""
    killed: dict[int, str] = {}
    while _reap(statuses):
        living = _descendants(os.getpid())
        killed |= living
        if living and not [pid for pid in living if _kill(pid, signal.SIGKILL)]:
            break  # What is left belongs to another user.
        time.sleep(0.001)
    return list(killed.values())


def _main(given: int) -> None:
    # The copy has a low number, as `select` needs, and is closed when the program starts.
    control = os.dup(given)
    os.close(given)
    with open(control, "rb", closefd=False) as stream:
        command, environment = marshal.load(stream)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        program = _start(command, environment)
    except OSError as error:
        os.write(control, bytes([error.errno or 0]))
        return
    statuses: dict[int, int] = {}
    try:
        # The program stays in the caller's process group, so that it can read the terminal. This
        # process leaves, so that it survives a SIGKILL to that group.
        os.setpgid(0, 0)
        os.write(control, b"\0")
        _wait(program, control, statuses)
    finally:
        killed = _kill_the_rest(statuses)
    os.write(control, marshal.dumps((statuses.get(program, -signal.SIGKILL.value), killed)))


if __name__ == "__main__":
    try:  # noqa: SIM105 (contextlib is slow to import)
        (kill_tree if sys.argv[1] == "--kill" else _main)(int(sys.argv[-1]))
    except (EOFError, ConnectionError, KeyboardInterrupt):
        pass  # The caller has died.
    os._exit(0)
