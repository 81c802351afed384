package client

// These keys of a Store say where the account stands with servers and with other users.
const (
	keyOwnHost        = "ownHost"        // an ownHost
	keyDirectory      = "directory"      // the server that holds the user's record, if that is not an access server
	keyServersVersion = "serversVersion" // the version of the record that keyServers comes from

	inKeyHistories = "keys/"      // + login: a keyHistory
	inBlocked      = "blocked/"   // + login: true
	inBlockLists   = "blockList/" // + server URL: a blockList
)
