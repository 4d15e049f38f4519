#!/bin/sh
perl -mthreads -mDigest::SHA -e '
    my @lines = <>;
    sub count { my %seen; $seen{lc $1}++ while $_[0] =~ /(\w+)/g; scalar keys %seen }
    print $_->join, "\n" for map { threads->create(\&count, join "", @lines) } 1 .. 2;
    eval { local $SIG{USR1} = sub { die "signal\n" }; kill USR1 => $$; sleep 60 };
    print $@, Digest::SHA::sha256_hex(sort @lines), `echo child`;' "$INPUTS/text"
pod2man --date today "$(perl -mCPAN -e 'print $INC{"CPAN.pm"}')" >CPAN.man
