# The Globus job manager grd. It hands each call over to sgetools.
# Globus keeps this process for many calls, so one Python process answers them all.

# Before the package line, or POSIX's getenv would hide the inherited one.
use Globus::GRAM::JobManager;

package Globus::GRAM::JobManager::grd;

use strict;
use warnings;
use IPC::Open2;
use JSON::PP;

our @ISA = ('Globus::GRAM::JobManager');

my @COMMAND = ('@PYTHON@', '-I', '-m', 'sgetools.cli.globus_shim', '@SETTINGS@');
my $PROTOCOL = 1;
my $JSON = JSON::PP->new->latin1;    # Strings are bytes, and stay so.
my ($pid, $from_python, $to_python);

sub submit {
    my $message = "$COMMAND[0] cannot run sgetools: have root run sgetools globus install again";
    return hand_over(shift, 'submit') || { GT3_FAILURE_MESSAGE => $message, ERROR => 47 };
}

sub poll   { return hand_over(shift, 'poll')   || {} }
sub cancel { return hand_over(shift, 'cancel') || { ERROR => 31 } }

sub hand_over {
    my ($self, $method) = @_;
    my %description = %{ $self->{JobDescription} };
    delete @description{ grep { /^_/ } keys %description };
    $description{jobdir} = [ $self->job_dir ];
    my $request = $JSON->encode([ $PROTOCOL, $method, \%description ]);
    local $SIG{PIPE} = 'IGNORE';

    # Python may have been killed since the last call. Every call is safe to repeat.
    for (1 .. 2) {
        $pid ||= eval { open2($from_python, $to_python, @COMMAND) } or next;
        print {$to_python} "$request\n";
        if (defined(my $reply = <$from_python>)) {
            chomp $reply;
            return { split /\t/, $reply, -1 };
        }
        close $to_python;
        waitpid $pid, 0;
        ($pid, $from_python, $to_python) = ();
    }
    return;
}

1;
