#!/bin/sh
cat >nginx.conf <<END
daemon off; worker_processes 2; pid pid; events {}
http {
    access_log off; gzip on; gzip_types *;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen unix:$PWD/socket;
        location / { root $INPUTS/sources; }
        location /proxy/ { proxy_pass http://unix:$PWD/socket:/; }
    }
}
END
chmod a+rwx .
LD_LIBRARY_PATH="$INPUTS/usr/lib/x86_64-linux-gnu" "$INPUTS/usr/sbin/nginx" -p "$PWD" -c nginx.conf -e stderr &
trap 'kill $!; wait' EXIT
until [ -e pid ]; do sleep 0.05; done
for path in abc.py proxy/abc.py; do
    curl -sSf --compressed --unix-socket socket "http://localhost/$path?[1-2000]" | cksum
done
