"""Checks that TCP crosses between a user and a task, whole and with half-closes.

    ports.py serve              answers on a free port, and prints that
    ports.py ask PORT           sends to a server, and checks the answer
    ports.py forward FORAGE...  starts a server with a command like `forage submit`, and asks it through `forage forward`
    ports.py reach FORAGE...    serves, and has a command like `forage run` ask with --reach
"""
import hashlib, os, re, socket, subprocess, sys, threading, time


def answer(connection):
    with connection:
        got = connection.makefile("rb").read()  # this ends only at a half-close
        connection.sendall(hashlib.sha256(got).digest() + got)


def serve():
    server = socket.create_server(("127.0.0.1", 0))

    def accept():
        while True:
            threading.Thread(target=answer, args=[server.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return str(server.getsockname()[1])


def ask(port):
    for size in [0, 5, 3 << 20]:
        sent = os.urandom(size)
        with socket.create_connection(("127.0.0.1", int(port))) as connection:
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read() == hashlib.sha256(sent).digest() + sent
    print("whole")


def forward(forage, *submit):
    def output(*args):
        return subprocess.check_output([forage, *args], text=True).strip()

    job = output(*submit, "--input", "ports.py", "--", "/usr/bin/python3", "ports.py", "serve")
    while not (port := re.search(r"^\d+$", output("logs", job))):
        time.sleep(0.05)
    others = serve()  # a port of the same machine that is not the task's
    command = [forage, "forward", job, "0:" + port[0], "0:" + others]
    forwarding = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    own, other = [forwarding.stdout.readline().split(":")[1] for _ in range(2)]
    ask(own)
    try:
        ask(other)
    except OSError:
        print(re.sub(r"\d+", "N", forwarding.stderr.readline()), end="")
    output("cancel", job)
    print("forward exits with", forwarding.wait())


mode, *rest = sys.argv[1:]
if mode == "serve":
    print(serve(), flush=True)
    threading.Event().wait()
elif mode == "ask":
    ask(*rest)
elif mode == "forward":
    forward(*rest)
else:
    port = serve()
    sys.exit(subprocess.call([*rest, "--reach", port, "--input", "ports.py", "--", "/usr/bin/python3", "ports.py", "ask", port]))
