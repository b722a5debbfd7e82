// Forks, spawns, executes, waits, stops and shares memory and locks.
#include "check.h"

#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/file.h>

static volatile int copied = 1;

static void forking(void) {
    sem_t *shared = (sem_t *)pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
    sem_init(&shared[0], 1, 0);
    sem_init(&shared[1], 1, 0);
    pid_t parent = getpid(), child = fork();
    for (int i = 0; i < 100; i++) {
        sem_post(&shared[child == 0]);
        sem_wait(&shared[child != 0]);
    }
    if (child == 0) _exit(++copied + (getppid() == parent));
    CHECK(ending(child) == 3 && copied == 1);
    FAILS(wait(NULL), ECHILD);
}

static void spawning(void) {
    pid_t child;
    char *missing[] = {"/no/such/program", NULL}, *shell[] = {"sh", "-c", "echo $WORD; exit 4", NULL};
    CHECK(posix_spawn(&child, missing[0], NULL, NULL, missing, environ) == ENOENT);
    int fds[2];
    CHECK(pipe2(fds, O_CLOEXEC) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], 1);
    CHECK(posix_spawnp(&child, "sh", &actions, NULL, shell, (char *[]){"WORD=hello", NULL}) == 0);
    close(fds[1]);
    CHECK(gives(fds[0], "hello\n") && gives(fds[0], "") && ending(child) == 4);
    if (vfork() == 0) _exit(++copied);
    CHECK(copied == 2 && wait(NULL) > 0);
}

static void *execute(void *unused) {
    execl("/bin/sh", "sh", "-c", "exit 5", NULL);
    return unused;
}

static void executing_from_a_thread(void) {
    pid_t child = fork();
    if (child == 0) {
        start(execute, NULL);
        for (;;) pause();
    }
    CHECK(ending(child) == 5);
}

static void job_control(void) {
    sigset_t set = mask(SIG_BLOCK, SIGCHLD);
    pid_t child = fork();
    while (child == 0) pause();
    int status;
    siginfo_t info;
    CHECK(setpgid(child, child) == 0 && getpgid(child) == child && kill(-child, SIGSTOP) == 0);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(sigwaitinfo(&set, &info) == SIGCHLD && info.si_pid == child && info.si_code == CLD_STOPPED);
    CHECK(kill(child, SIGCONT) == 0 && waitpid(-child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    struct pollfd ended = {.fd = syscall(SYS_pidfd_open, child, 0), .events = POLLIN};
    CHECK(poll(&ended, 1, 0) == 0 && syscall(SYS_pidfd_send_signal, ended.fd, SIGTERM, NULL, 0) == 0);
    CHECK(poll(&ended, 1, -1) == 1 && waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
    CHECK(info.si_code == CLD_KILLED && ending(child) == 128 + SIGTERM);
    FAILS(kill(child, 0), ESRCH);
}

static void locking(void) {
    int fd = open("locked", O_RDWR | O_CREAT, 0644), fds[2];
    struct flock middle = {.l_type = F_WRLCK, .l_start = 10, .l_len = 10}, all = {.l_type = F_RDLCK};
    CHECK(pipe(fds) == 0 && fcntl(fd, F_SETLK, &middle) == 0 && flock(fd, LOCK_SH) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(fd);
        fd = open("locked", O_RDWR);
        struct flock found = all;
        CHECK(fcntl(fd, F_GETLK, &found) == 0 && found.l_pid == getppid() && found.l_start == 10);
        FAILS(fcntl(fd, F_SETLK, &all), EAGAIN);
        FAILS(flock(fd, LOCK_EX | LOCK_NB), EAGAIN);
        put(fds[1], "waiting");
        _exit(fcntl(fd, F_SETLKW, &all) || flock(fd, LOCK_EX));
    }
    CHECK(gives(fds[0], "waiting") && close(fd) == 0 && ending(child) == 0 && unlink("locked") == 0);
}

static void fifo(void) {
    CHECK(mkfifo("fifo", 0600) == 0);
    FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    pid_t child = fork();
    if (child == 0) put(open("fifo", O_WRONLY), "through"), _exit(0);
    int fd = open("fifo", O_RDONLY);
    CHECK(gives(fd, "through") && gives(fd, "") && ending(child) == 0 && unlink("fifo") == 0);
}

int main(void) {
    RUN(forking);
    RUN(spawning);
    RUN(executing_from_a_thread);
    RUN(job_control);
    RUN(locking);
    RUN(fifo);
}
