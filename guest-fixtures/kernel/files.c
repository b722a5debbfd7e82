// Files, directories, descriptors, and waiting for them.
#include "check.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

static void contents(void) {
    umask(027);
    int fd = open("file", O_RDWR | O_CREAT | O_EXCL, 0666), copy = open("copy", O_RDWR | O_CREAT, 0600);
    FAILS(open("file", O_RDWR | O_CREAT | O_EXCL, 0666), EEXIST);
    CHECK(writev(fd, (struct iovec[]){{"ab", 2}, {"", 0}, {"cdef", 4}}, 3) == 6 && pwrite(fd, "X", 1, 2) == 1);
    CHECK(lseek(dup(fd), 1, SEEK_SET) == 1 && gives(fd, "bXdef"));
    off_t offset = 3;
    CHECK(sendfile(copy, fd, &offset, 100) == 3 && offset == 6);
    CHECK(copy_file_range(fd, &(off64_t){0}, copy, NULL, 2, 0) == 2 && ftruncate(copy, 4) == 0);
    CHECK(lseek(copy, 0, SEEK_SET) == 0 && gives(copy, "defa"));
    struct stat status;
    CHECK(futimens(fd, (struct timespec[]){{5, 0}, {1000000, 7}}) == 0 && stat("file", &status) == 0);
    CHECK(status.st_mode == (S_IFREG | 0640) && status.st_size == 6 && status.st_uid == getuid());
    CHECK(status.st_mtim.tv_sec == 1000000 && status.st_mtim.tv_nsec == 7 && unlink("copy") == 0);
}

static void names(void) {
    char path[4096], link_path[64];
    struct stat first, second;
    CHECK(mkdir("folder", 0755) == 0 && rename("file", "folder/moved") == 0 && chdir("folder") == 0);
    CHECK(getcwd(path, sizeof path) && strcmp(strrchr(path, '/'), "/folder") == 0);
    CHECK(symlink("moved", "soft") == 0 && link("moved", "hard") == 0);
    CHECK(stat("soft", &first) == 0 && stat("../folder/hard", &second) == 0);
    CHECK(first.st_ino == second.st_ino && first.st_nlink == 2);
    FAILS(open("soft", O_RDONLY | O_NOFOLLOW), ELOOP);
    FAILS(open("moved/below", O_RDONLY), ENOTDIR);
    FAILS(rmdir("../folder"), ENOTEMPTY);
    sprintf(link_path, "/proc/self/fd/%d", open("soft", O_RDONLY));
    ssize_t length = readlink(link_path, path, sizeof path);
    CHECK(length > 6 && memcmp(path + length - 6, "/moved", 6) == 0 && gives(open(link_path, O_RDONLY), "abXdef"));
    CHECK(!unlink("soft") && !unlink("hard") && !unlink("moved") && !chdir("..") && !rmdir("folder"));
}

static void bad_pointers(void) {
    char *volatile nowhere = pages(1, PROT_NONE, MAP_PRIVATE);
    int fds[2];
    CHECK(pipe(fds) == 0);
    FAILS(write(fds[1], nowhere, 1), EFAULT);
    put(fds[1], "kept");
    FAILS(read(fds[0], nowhere, 4), EFAULT);
    FAILS(open(nowhere, O_RDONLY), EFAULT);
    int short_file = memfd_create("short", 0);
    CHECK(ftruncate(short_file, 10) == 0);
    char *beyond_file = (char *)mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, short_file, 0) + 4096;
    FAILS(open(beyond_file, O_RDONLY), EFAULT);
    FAILS(syscall(SYS_getcwd, beyond_file, 4096), EFAULT);
    CHECK(close(short_file) == 0);
    FAILS(syscall(SYS_getcwd, nowhere, 4096), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, nowhere, NULL, 8), EFAULT);
    FAILS(read(-1, fds, 1), EBADF);
    CHECK(gives(fds[0], "kept"));
}

static char flood[300000];

static void *pour(void *fd) {
    CHECK(write((intptr_t)fd, flood, sizeof flood) == sizeof flood && close((intptr_t)fd) == 0);
    return NULL;
}

static void pipes(void) {
    int fds[2], unread;
    CHECK(pipe2(fds, O_NONBLOCK) == 0 && write(fds[1], flood, sizeof flood) == 65536);
    FAILS(write(fds[1], "x", 1), EAGAIN);
    FAILS(lseek(fds[0], 0, SEEK_SET), ESPIPE);
    CHECK(ioctl(fds[0], FIONREAD, &unread) == 0 && unread == 65536);
    CHECK(pipe(fds) == 0);
    pthread_t writer = start(pour, (void *)(intptr_t)fds[1]);
    char buffer[5000];
    size_t total = 0;
    for (ssize_t length; (length = read(fds[0], buffer, sizeof buffer)) > 0;) total += length;
    join(writer);
    CHECK(total == sizeof flood);
}

static void readiness(void) {
    int fds[2], epoll = epoll_create1(0), counter = eventfd(0, EFD_SEMAPHORE);
    CHECK(pipe(fds) == 0);
    struct epoll_event found[4], edge = {EPOLLIN | EPOLLET, {.u64 = 1ull << 40}}, level = {EPOLLIN, {.u64 = 2}};
    CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, fds[0], &edge) && !epoll_ctl(epoll, EPOLL_CTL_ADD, counter, &level));
    FAILS(epoll_ctl(epoll, EPOLL_CTL_ADD, counter, &level), EEXIST);
    int64_t before = nanos(CLOCK_MONOTONIC);
    CHECK(epoll_wait(epoll, found, 4, 5) == 0 && nanos(CLOCK_MONOTONIC) - before >= 5000000);
    put(fds[1], "a");
    CHECK(eventfd_write(counter, 2) == 0 && epoll_wait(epoll, found, 4, -1) == 2 && found[0].data.u64 == 1ull << 40);
    for (eventfd_t value, i = 0; i < 2; i++) {
        CHECK(epoll_wait(epoll, found, 4, 0) == 1 && found[0].data.u64 == 2);
        CHECK(eventfd_read(counter, &value) == 0 && value == 1);
    }
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fds[0], &readable);
    FD_SET(counter, &readable);
    CHECK(select(FD_SETSIZE, &readable, NULL, NULL, NULL) == 1 && FD_ISSET(fds[0], &readable));
    close(fds[1]);
    struct pollfd polled[] = {{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}, {-1, POLLIN, 0}, {epoll, POLLIN, 0}};
    CHECK(poll(polled, 4, -1) == 3 && polled[0].revents == (POLLIN | POLLHUP) && polled[1].revents == POLLNVAL);
}

int main(void) {
    RUN(contents);
    RUN(names);
    RUN(bad_pointers);
    RUN(pipes);
    RUN(readiness);
    CHECK(chdir("/") == 0);
    for (int fd = 0; fd < 1024; fd++) close(fd);
    return open("/dev/null", O_RDONLY);
}
