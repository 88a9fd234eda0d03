"""Keeps the workers running, and stops them."""

from itertools import count

from uvicorn.supervisors import Multiprocess

_TICK = 0.02  # seconds between looks at the signals
_TICKS_A_PING = 25


class Supervisor(Multiprocess):
    """uvicorn's, but quick to notice a signal or a worker's death."""

    def run(self) -> None:
        self.init_processes()
        for tick in count(1):
            self.handle_signals()
            if tick % _TICKS_A_PING == 0:
                self.keep_subprocess_alive()
            if self.should_exit.wait(_TICK):
                break
        # While any process holds the socket, the system accepts connections that nobody will answer.
        for socket in self.sockets:
            socket.close()
        self.terminate_all()
        self.join_all()

    def keep_subprocess_alive(self) -> None:
        # With the worker's end of the pipe also open here, a ping would not see it die and would wait out its time.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()
