"""How the producer and the consumer find the leader, log in, and try again after an error.

BATON_USER and BATON_PASSWORD name a user. BATON_TLS_CA turns TLS on, and names the file with the
members' authority. BATON_TLS_CERT and BATON_TLS_KEY name a client certificate.
"""

import concurrent.futures
import os
import socket
import ssl
import sys
import time
from typing import Any, Callable, Optional

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

STREAM = "log"

# A frozen member keeps its connections open, so only a timeout tells a client to leave it. It may
# also be the first that is asked for the new leader, so a client stalls for the sum of these.
REPLY_SECONDS = 0.4
SENTINEL_SECONDS = 0.2
PAUSE_SECONDS = 0.02
# The members may be merely slow. So while a call keeps failing, its timeouts grow, up to this much.
MOST_STRETCH = 30
# A member holds back its answer to a wrong password, for less than this.
DENIAL_SECONDS = 3

PASSING_ERRORS = ("NOQUORUM", "UNCERTAIN", "UNAVAILABLE", "DAMAGED", "FORKED", "WRONGPASS")
DENIALS = ("-DENIED", "-NOAUTH", "-WRONGPASS", "-TLS")

USER, PASSWORD, TLS_CA, TLS_CERT, TLS_KEY = (
    os.environ.get(f"BATON_{name}") or None
    for name in ("USER", "PASSWORD", "TLS_CA", "TLS_CERT", "TLS_KEY"))


def login_options() -> dict[str, Any]:
    """For redis-py. The members and the Sentinels are the same, and take the same."""
    options: dict[str, Any] = {"username": USER, "password": PASSWORD} if PASSWORD else {}
    if TLS_CA:
        options.update(ssl=True, ssl_ca_certs=TLS_CA, ssl_check_hostname=True,
                       ssl_certfile=TLS_CERT, ssl_keyfile=TLS_KEY)
    return options


def load_tls_files() -> Optional[ssl.SSLContext]:
    if not TLS_CA:
        return None
    try:
        context = ssl.create_default_context(cafile=TLS_CA)
        if TLS_CERT:
            context.load_cert_chain(TLS_CERT, TLS_KEY)
    except OSError as error:
        sys.exit(f"cannot read BATON_TLS_CA, BATON_TLS_CERT or BATON_TLS_KEY: {error}")
    return context


def try_to_log_in(member: tuple[str, int], tls: Optional[ssl.SSLContext]) -> str:
    """Its reply, or nothing. Without redis-py, which hides some denials as it connects."""
    words = map(os.fsencode, ["AUTH", USER or "default", PASSWORD] if PASSWORD else ["PING"])
    parts = [b"$%d\r\n%s\r\n" % (len(word), word) for word in words]
    try:
        plain = socket.create_connection(member, DENIAL_SECONDS)
        with tls.wrap_socket(plain, server_hostname=member[0]) if tls else plain as connection:
            connection.sendall(b"*%d\r\n%s" % (len(parts), b"".join(parts)))
            return connection.recv(4096).decode(errors="replace").strip()
    except ssl.SSLError as error:
        is_refusal = isinstance(error, ssl.SSLCertVerificationError) or "ALERT" in str(error)
        return f"-TLS {error}" if is_refusal else ""
    except OSError:
        return ""


class Connection:
    def __init__(self, addresses: list[str]) -> None:
        parts = (address.rpartition(":") for address in addresses)
        self._members = [(host.strip("[]"), int(port)) for host, _, port in parts]
        self._tls = load_tls_files()
        self._connect(stretch=1)

    def _connect(self, stretch: float) -> None:
        def options(seconds: float) -> dict[str, Any]:
            # Retries of redis-py's own would go to the same member, and multiply the stall.
            seconds *= stretch
            return {"socket_timeout": seconds, "socket_connect_timeout": seconds,
                    "retry": Retry(NoBackoff(), 0), **login_options()}

        self._stretch = stretch
        sentinel = redis.Sentinel(self._members, sentinel_kwargs=options(SENTINEL_SECONDS),
                                  **options(REPLY_SECONDS))
        self._log: "redis.Redis[bytes]" = sentinel.master_for(STREAM)

    def _exit_if_denied(self) -> None:
        """Sentinel only says that it found no master. A member may be behind with a new user."""
        pool = concurrent.futures.ThreadPoolExecutor(len(self._members))
        attempts = [pool.submit(try_to_log_in, member, self._tls) for member in self._members]
        pool.shutdown(wait=False)  # a frozen member must not hold up the others' answers
        denial = None
        for attempt in concurrent.futures.as_completed(attempts):
            reply = attempt.result()
            if reply.startswith("+"):
                return
            denial = reply[1:] if reply.startswith(DENIALS) else denial
        if denial is not None:
            sys.exit(f"denied: {denial}\nSet BATON_USER and BATON_PASSWORD to those from `baton "
                     "user add`, and if the cluster has tls_cert, BATON_TLS_CA.")

    def _exit_if_final(self, error: redis.RedisError) -> None:
        if isinstance(error, NoPermissionError):
            sys.exit(f"denied: {error}")
        is_answer = isinstance(error, redis.ResponseError)
        is_refusal = is_answer and not str(error).startswith(PASSING_ERRORS)
        if is_answer or isinstance(error, (MasterNotFoundError, redis.AuthenticationError)):
            self._exit_if_denied()
        if is_refusal:
            sys.exit(str(error))

    def insist(self, call: Callable[["redis.Redis[bytes]"], Any], patience_seconds: float) -> Any:
        """Makes a call that is safe to repeat, until it succeeds. Exits if it never can."""
        if self._stretch > 1:
            self._connect(stretch=1)
        began = time.monotonic()
        while True:
            try:
                return call(self._log)
            except redis.RedisError as error:
                self._exit_if_final(error)
                waited = time.monotonic() - began
                if waited > patience_seconds:
                    sys.exit(f"giving up: {error}")
                print(f"trying again: {error}", file=sys.stderr)
            self._log.connection_pool.disconnect()
            time.sleep(PAUSE_SECONDS)
            self._connect(stretch=min(max(waited, 1), MOST_STRETCH))
