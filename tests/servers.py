"""Real PostgreSQL and PgBouncer servers on loopback, and a relay that loses connections."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest
from support import free_port, sql

PASSWORD = "hunter2-zq81"
# PostgreSQL refuses to run as root.
_OWNER = {"user": "nobody"} if os.geteuid() == 0 else {}
_databases = count()


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian), "/usr/sbin"])
    )
    if found is None:
        reason = f"{name} is not installed. Debian's postgresql and pgbouncer packages have it."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while True:
        with suppress(psycopg.OperationalError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.02)


def url(*ports, database="postgres"):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://owner:{PASSWORD}@{hosts}/{database}"


class _Server:
    _at_once = signal.SIGQUIT

    def __init__(self):
        self.folder, self.port, self.process = Path(tempfile.mkdtemp()), free_port(), None
        if _OWNER:
            shutil.chown(self.folder, **_OWNER)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(self._at_once)
        shutil.rmtree(self.folder)

    def stop(self, how=signal.SIGINT):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(60)

    def _launch(self, *command):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, cwd=self.folder, **_OWNER)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with psycopg.connect(url(self.port)) as db:
            return db.execute("SELECT 1")


class Postgres(_Server):
    """A new server, or a standby of `primary`. Its processes get killed, but never its machine."""

    def __init__(self, primary=None):
        initdb, basebackup = program("initdb"), program("pg_basebackup")
        super().__init__()
        data = self.folder / "data"
        if primary:
            command = [basebackup, "-D", data, "-RN", "-c", "fast", "-d", url(primary.port)]
        else:
            (self.folder / "password").write_text(PASSWORD)
            command = [initdb, data, "-N", "-U", "owner", "-E", "UTF8", "--no-locale"]
            command += ["-A", "scram-sha-256", "--pwfile", self.folder / "password"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **_OWNER)
        self.start()

    def start(self):
        self._launch(
            *(program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)),
            *("-k", "", "-F"),
        )

    def kill(self):
        """All of its processes at once, with no chance to say goodbye."""
        self.process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        for child in children.stdout.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self.stop(signal.SIGKILL)

    def sql(self, statement):
        return sql(url(self.port), statement)

    def wait_for_standbys(self):
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.sql("SELECT pg_reload_conf()")
        wait_until(lambda: self.sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    @contextmanager
    def database(self, options=""):
        name = f"test{next(_databases)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        try:
            yield url(self.port, database=name)
        finally:
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")


class PgBouncer(_Server):
    """In transaction mode, handing out its few connections in rotation."""

    # It has no handler for SIGQUIT, which a background job inherits as ignored.
    _at_once = signal.SIGTERM

    def __init__(self, server):
        pgbouncer = program("pgbouncer")
        super().__init__()
        (self.folder / "users").write_text(f'"owner" "{PASSWORD}"\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "server_login_retry = 1\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self._launch(pgbouncer, "ini")


class Relay:
    """Stands before a server, and breaks a connection at the next statement that is named."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.marker = self._then = None
        threading.Thread(target=self._accept, daemon=True).start()

    def break_at(self, marker, *, delivered, for_good=False, then=None):
        """`then` is called after the break, before the client's next connection is let through."""
        self.marker, self._delivered, self._for_good = marker, delivered, for_good
        self._then = then

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                if self._then and not self.marker:
                    then, self._then = self._then, None
                    then()
                server = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, is_request):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if is_request and self.marker and self.marker in data:
                    self.marker = None
                    if self._for_good:
                        self.close()
                    source.shutdown(socket.SHUT_RDWR)
                    sink.sendall(data if self._delivered else b"")
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
