/* A server that costs next to nothing: it answers `pgbench -S` itself, with one write for each read. All
 * else, such as logins and a pooler's own queries, goes to PostgreSQL while everybody waits.
 * Usage: mock PORT, with a listening socket as standard input. */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LISTENER = STDIN_FILENO,
    HEADER_SIZE = 5,
    MAX_EVENTS = 256,
    MAX_DESCRIPTORS = 512,
    BUFFER_SIZE = 1 << 18,
    SSL_REQUEST_SIZE = 8,
};

static const char known_statement[] = "SELECT abalance FROM pgbench_accounts WHERE aid = ";
static const char reply[] = "T\0\0\0\x21\0\1abalance\0\0\0\0\0\0\0\0\0\0\x17\0\4\xff\xff\xff\xff\0\0"
                            "D\0\0\0\x0b\0\1\0\0\0\1"
                            "0"
                            "C\0\0\0\x0dSELECT 1\0"
                            "Z\0\0\0\5I";

struct connection {
    int client;
    int server;
    bool in_request; /* PostgreSQL has the start of one */
    size_t size;
    char input[BUFFER_SIZE];
};

static char output[BUFFER_SIZE], passing[BUFFER_SIZE];
static size_t output_size;

static size_t number_at(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
}

/* `lead` is the size of the message's type: 0 for a startup packet. Returns 0 at the end of the stream. */
static size_t read_message(int fd, size_t lead)
{
    if (recv(fd, passing, lead + 4, MSG_WAITALL) != (ssize_t)lead + 4)
        return 0;
    size_t size = lead + number_at(passing + lead);
    if (size > sizeof passing)
        errx(EXIT_FAILURE, "a message is too long");
    if (size > lead + 4)
        recv(fd, passing + lead + 4, size - lead - 4, MSG_WAITALL);
    return size;
}

static void pass_replies(const struct connection *connection)
{
    for (size_t size; (size = read_message(connection->server, 1)) > 0;) {
        send(connection->client, passing, size, MSG_NOSIGNAL);
        if (passing[0] == 'Z')
            return;
        bool wants_password = passing[0] == 'R' && number_at(passing + HEADER_SIZE) != 0;
        if (wants_password)
            send(connection->server, passing, read_message(connection->client, 1), MSG_NOSIGNAL);
    }
}

static void accept_client(int epoll, uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int client = accept(LISTENER, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0);
    if (client < 0 || client >= MAX_DESCRIPTORS || server < 0 ||
        connect(server, (struct sockaddr *)&address, sizeof address) != 0)
        err(EXIT_FAILURE, "could not take a connection");
    static struct connection connections[MAX_DESCRIPTORS];
    struct connection *connection = &connections[client];
    *connection = (struct connection){.client = client, .server = server};
    setsockopt(connection->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(connection->server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    size_t size;
    while ((size = read_message(connection->client, 0)) == SSL_REQUEST_SIZE)
        send(connection->client, "N", 1, MSG_NOSIGNAL);
    if (size > 0) {
        send(connection->server, passing, size, MSG_NOSIGNAL);
        pass_replies(connection);
    }
    epoll_ctl(epoll, EPOLL_CTL_ADD, connection->client, &(struct epoll_event){EPOLLIN, {connection}});
}

static void flush(const struct connection *connection)
{
    if (output_size > 0)
        send(connection->client, output, output_size, MSG_NOSIGNAL);
    output_size = 0;
}

static void take_message(struct connection *connection, const char *message, size_t size)
{
    if (message[0] == 'Q' && !connection->in_request &&
        strncmp(message + HEADER_SIZE, known_statement, strlen(known_statement)) == 0) {
        memcpy(output + output_size, reply, sizeof reply - 1);
        output_size += sizeof reply - 1;
        return;
    }
    flush(connection);
    send(connection->server, message, size, MSG_NOSIGNAL);
    connection->in_request = message[0] != 'Q' && message[0] != 'S';
    if (!connection->in_request)
        pass_replies(connection);
}

static void take_input(struct connection *connection)
{
    /* A reply is less than twice as long as its query, so the replies fit too. */
    ssize_t received =
        read(connection->client, connection->input + connection->size, BUFFER_SIZE / 2 - connection->size);
    if (received <= 0) {
        close(connection->client);
        close(connection->server);
        return;
    }
    const char *next = connection->input, *end = next + connection->size + received;
    for (size_t size; end - next >= HEADER_SIZE && (size = 1 + number_at(next + 1)) <= (size_t)(end - next);
         next += size)
        take_message(connection, next, size);
    flush(connection);
    connection->size = (size_t)(end - next);
    memmove(connection->input, next, connection->size);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_FAILURE, "usage: mock PORT < LISTENING_SOCKET");
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, LISTENER, &(struct epoll_event){EPOLLIN, {NULL}});
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(epoll, events, MAX_EVENTS, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == NULL)
                accept_client(epoll, (uint16_t)strtol(argv[1], NULL, 10));
            else
                take_input(events[i].data.ptr);
        }
    }
}
