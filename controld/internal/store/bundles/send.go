package bundles

import (
	"io"
	"net/http"
	"time"
)

// stallTimeout is how long a client may read nothing.
const stallTimeout = 5 * time.Minute

// Send answers a request with a bundle.
func Send(w http.ResponseWriter, packed io.Reader) {
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(WhileMoving(w), packed); err != nil {
		panic(http.ErrAbortHandler) // The status may have gone out; a broken stream is how to say so.
	}
}

// WhileMoving lets an answer take as long as the client keeps reading. No fixed
// time fits a large bundle, since a whole fleet may share the server's link.
func WhileMoving(w http.ResponseWriter) io.Writer { return moving{w, http.NewResponseController(w)} }

type moving struct {
	w       io.Writer
	control *http.ResponseController
}

func (m moving) Write(p []byte) (int, error) {
	_ = m.control.SetWriteDeadline(time.Now().Add(stallTimeout)) // A dead connection fails the write too.
	return m.w.Write(p)
}
