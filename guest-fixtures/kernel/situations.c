// Gets into the situation that its argument names.
#include "check.h"

#include <netinet/in.h>
#include <pty.h>
#include <sys/socket.h>

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void work(long steps) {
    for (volatile long i = 0; i != steps; i++) {
    }
}

static void *lock_again(void *unused) {
    pthread_setname_np(pthread_self(), "locker");
    pthread_mutex_lock(&held);
    return unused;
}

static void *hog(void *unused) {
    for (;;) {
        pthread_mutex_lock(&held);
        work(3);
        pthread_mutex_unlock(&held);
    }
    return unused;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static int is(char **arguments, const char *name) {
    return strcmp(arguments[1], name) == 0;
}

int main(int count, char **arguments) {
    CHECK(count >= 2);
    int fds[2];
    char buffer[65536];
    if (is(arguments, "deadlock")) {
        pthread_mutex_lock(&held);
        start(lock_again, NULL);
        CHECK(pipe(fds) == 0 && gives(fds[0], "never"));
    } else if (is(arguments, "contends")) {
        start(hog, NULL);
        for (int i = 0; i < 50; i++) usleep(1), pthread_mutex_lock(&held), pthread_mutex_unlock(&held);
    } else if (is(arguments, "forks")) {
        work(100000);
        if (fork() == 0) work(100000), _exit(0);
        if (fork() == 0) execl("/proc/self/exe", "again", "works", NULL);
        while (wait(NULL) > 0) {
        }
    } else if (is(arguments, "works")) {
        work(100000);
    } else if (is(arguments, "spins")) {
        // A child that ignores the signal and a temporary file are left for icount to deal with.
        strcpy(buffer, "spins-XXXXXX");
        CHECK(mkstemp(buffer) >= 0 && unlink(buffer) == 0);
        if (fork() == 0) setsid(), signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN), work(-1);
        work(3000000);
        close(creat("ready", 0600));
        work(-1);
    } else if (is(arguments, "waits-for-spinner")) {
        pid_t child = fork();
        if (child == 0) close(creat("ready", 0600)), work(-1);
        work(100000);
        printf("%d\n", ending(child));
    } else if (is(arguments, "crashes")) {
        work(100000);
        *(volatile char *)pages(1, PROT_NONE, MAP_PRIVATE) = 1;
    } else if (is(arguments, "reads")) {
        for (ssize_t length; (length = read(0, buffer, 10)) > 0;) printf("%zd ", length);
    } else if (is(arguments, "leaves-files")) {
        strcpy(buffer, "left-XXXXXX");
        put(mkstemp(buffer), "contents");
        puts(buffer);
        sprintf(buffer, "/tmp/perf-%d.map", getpid());
        put(open(buffer, O_WRONLY | O_CREAT | O_EXCL, 0644), "");
    } else if (is(arguments, "unsupported")) {
        FAILS(syscall(SYS_io_uring_setup, 1, NULL), ENOSYS);
        FAILS(syscall(SYS_mq_unlink, "none"), ENOSYS);
    } else if (is(arguments, "terminal")) {
        CHECK(openpty(&fds[0], &fds[1], NULL, NULL, &(struct winsize){.ws_col = 77}) == 0 && isatty(fds[1]));
        struct winsize size;
        put(fds[0], "typed\n");
        CHECK(gives(fds[1], "typed\n") && ioctl(fds[1], TIOCGWINSZ, &size) == 0 && size.ws_col == 77);
    } else if (is(arguments, "calls") || is(arguments, "answers")) {
        struct sockaddr_in address = {AF_INET, htons(atoi(arguments[2])), {htonl(INADDR_LOOPBACK)}, {0}};
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (is(arguments, "calls")) {
            CHECK(connect(fd, (void *)&address, sizeof address) == 0);
        } else {
            CHECK(bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, 1) == 0);
            fd = accept(fd, NULL, NULL);
        }
        put(fd, "ping");
        CHECK(gives(fd, "pong"));
    } else if (is(arguments, "many-threads")) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 17);
        pthread_attr_setguardsize(&small, 0);
        int threads = 1;
        for (pthread_t thread; pthread_create(&thread, &small, idle, NULL) == 0;) threads++;
        printf("%d\n", threads);
    } else {
        CHECK(is(arguments, "marks"));
        work(100000);
        CHECK(access("/dev/icount/start", F_OK) == 0);
        work(100000);
        CHECK(open("/dev/icount/stop", O_RDONLY) >= 0);
        work(100000);
    }
}
