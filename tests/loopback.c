/* Orthanc cannot be told where to listen. Preloaded into it, this binds its ports to loopback. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t length) {
    if (address->sa_family != AF_INET) return syscall(SYS_bind, socket, address, length);
    struct sockaddr_in local = *(const struct sockaddr_in *)address;
    local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return syscall(SYS_bind, socket, &local, sizeof local);
}
