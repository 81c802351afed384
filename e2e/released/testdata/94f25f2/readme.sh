export PATH="$PWD/bin:$PATH"
SHINEDM_HOME=/tmp/bob shinedm register bob --server 127.0.0.1:7070
export SHINEDM_HOME=/tmp/alice
shinedm register alice --server 127.0.0.1:7070
shinedm send bob "Hello, Bob" --file README.md
SHINEDM_HOME=/tmp/bob shinedm history alice
