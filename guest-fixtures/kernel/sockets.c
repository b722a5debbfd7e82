// Unix sockets, descriptor passing, and TCP and UDP on loopback.
#include "check.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

static void passing_descriptors(void) {
    int pair[2], fds[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char text[4] = "take";
    struct iovec part = {text, sizeof text};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    pid_t child = fork();
    if (child == 0) {
        CHECK(pipe(fds) == 0);
        put(fds[1], "passed");
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA((struct cmsghdr *)control), &fds[0], sizeof(int));
        _exit(sendmsg(pair[1], &message, 0) != 4);
    }
    close(pair[1]);
    part.iov_len = 2;
    CHECK(ending(child) == 0 && recvmsg(pair[0], &message, 0) == 2 && message.msg_flags == MSG_TRUNC);
    memcpy(&fds[0], CMSG_DATA((struct cmsghdr *)control), sizeof(int));
    CHECK(gives(fds[0], "passed") && gives(fds[0], "") && gives(pair[0], ""));
    FAILS(send(pair[0], "x", 1, MSG_NOSIGNAL), EPIPE);
}

static void unix_names(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    FAILS(connect(client, (void *)&address, sizeof address), ENOENT);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0);
    FAILS(bind(client, (void *)&address, sizeof address), EADDRINUSE);
    FAILS(connect(client, (void *)&address, sizeof address), ECONNREFUSED);
    CHECK(listen(listener, 1) == 0 && connect(client, (void *)&address, sizeof address) == 0);
    int server = accept(listener, NULL, NULL);
    struct ucred peer;
    CHECK(getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == getpid());
    put(client, "one ");
    put(client, "stream");
    CHECK(gives(server, "one stream") && unlink("socket") == 0);
}

static int on_loopback(int type, struct sockaddr_in *address) {
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0 && address->sin_port != 0);
    return fd;
}

static void tcp(void) {
    static char sent[1 << 20], received[1 << 20];
    for (size_t i = 0; i < sizeof sent; i += 999) sent[i] = i;
    struct sockaddr_in address, from;
    int listener = on_loopback(SOCK_STREAM, &address), client = socket(AF_INET, SOCK_STREAM, 0);
    FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address), ECONNREFUSED);
    CHECK(listen(listener, 8) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(connect(client, (void *)&address, sizeof address) == 0 && write(client, sent, sizeof sent) == sizeof sent);
        _exit(shutdown(client, SHUT_WR) != 0 || !gives(client, "thanks"));
    }
    int server = accept(listener, (void *)&from, &(socklen_t){sizeof from});
    CHECK(from.sin_addr.s_addr == address.sin_addr.s_addr && recv(server, received, 1, MSG_PEEK) == 1);
    CHECK(recv(server, received, sizeof received, MSG_WAITALL) == sizeof received && !memcmp(sent, received, sizeof sent));
    struct pollfd done = {server, POLLRDHUP, 0};
    CHECK(poll(&done, 1, -1) == 1 && gives(server, ""));
    put(server, "thanks");
    CHECK(ending(child) == 0);
}

static void udp(void) {
    struct sockaddr_in here, there, from;
    int first = on_loopback(SOCK_DGRAM, &here), second = on_loopback(SOCK_DGRAM, &there);
    char buffer[16];
    CHECK(sendto(first, "ping", 4, 0, (void *)&there, sizeof there) == 4);
    CHECK(recvfrom(second, buffer, sizeof buffer, 0, (void *)&from, &(socklen_t){sizeof from}) == 4);
    CHECK(from.sin_port == here.sin_port && connect(second, (void *)&from, sizeof from) == 0);
    put(second, "two");
    put(second, "messages");
    CHECK(gives(first, "two") && gives(first, "messages"));
    CHECK(setsockopt(first, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000}, sizeof(struct timeval)) == 0);
    FAILS(read(first, buffer, 1), EAGAIN);
}

int main(void) {
    RUN(passing_descriptors);
    RUN(unix_names);
    RUN(tcp);
    RUN(udp);
}
