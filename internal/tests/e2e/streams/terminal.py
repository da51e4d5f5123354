"""Sits at a terminal as a user would. The arguments are a command that gives a shell of bash."""
import fcntl, os, pty, re, select, struct, sys, termios

pid, master = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 100, 0, 0))
    os.environ["TERM"] = "vt100"
    os.execvp(sys.argv[1], sys.argv[1:])
screen = ""


def see(pattern):
    global screen
    while not (found := re.search(pattern, screen)):
        try:
            if not select.select([master], [], [], 120)[0]:
                raise OSError("nothing more comes")
            screen += os.read(master, 4096).decode()
        except OSError as error:
            sys.exit(f"{error}; wanted {pattern!r} in {screen[-2000:]!r}")
    screen = screen[found.end():]


def press(keys):
    os.write(master, keys.encode())


see(r"[$#] $")
press("PS1='rea''dy '; echo $TERM $(stty size) $FORAGE_SITE; test -t 0 && echo on $((1+1)) >/dev/tty\r")
see(r"vt100 30 100 \w+\r\non 2\r\n")
fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
press("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; echo resi''zed\r")
see("resized")

# Ctrl-Z stops a command, fg resumes it, and Ctrl-C ends it but not the shell.
press("sh -c 'trap \"echo resu\"\"med\" CONT; echo be\"\"gun; while :; do read line; done'\r")
see("begun")
press("\x1a")
see("Stopped(?s:.*)ready ")
press("fg\r")
see("resumed")
press("\x03")
see("ready ")
press("echo code $?\r")
see("code 130")

# A flood of output holds nothing up.
press("yes flo''od\r")
see("flood")
press("\x03")
while "ready " not in screen:
    screen = screen[-10:] + os.read(master, 1 << 16).decode()
press("exit 7\r")
code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
print("exit code", code, "and the terminal echoes" if termios.tcgetattr(master)[3] & termios.ECHO else "and is left raw")
