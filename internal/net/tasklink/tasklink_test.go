package tasklink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/task/questions"
	"forage/job"
)

var attempt = job.AttemptID{Job: "job", Number: 1, Token: 7}

// pair returns the links of a site that serves with the given options, and those of a site that knows its address.
func pair(t *testing.T, serving Options) (server, client *Links) {
	open := func(credentials *identity.Credentials, book *meshtest.Book, options Options) *Links {
		m, err := mesh.New(mesh.Options{Credentials: credentials, Listen: meshtest.AnyPort, Book: book})
		meshtest.Must(t, err)
		t.Cleanup(func() { _ = m.Close() })
		options.Mesh = m
		defer m.Start(nil)
		return New(t.Context(), options)
	}
	founder, book := meshtest.Found(t, "server"), new(meshtest.Book)
	server = open(founder, new(meshtest.Book), serving)
	book.Introduce(t, founder, server.Mesh)
	return server, open(meshtest.Issue(t, founder, "client"), book, Options{})
}

func id(l *Links) peer.ID { return l.Mesh.Host().ID() }

func TestAQuestionReachesTheLenderWithTheAskersName(t *testing.T) {
	lender, home := pair(t, Options{Answer: func(_ context.Context, home peer.ID, q *questions.Question) (questions.Answer, error) {
		if q.Feed == nil {
			return questions.Answer{}, errors.New("no such attempt")
		}
		return questions.Answer{Data: []byte(home), Size: int64(len(q.Feed.Data))}, nil
	}})
	ask := func(feed *questions.Feed) (questions.Answer, error) {
		ctx, cancel := context.WithTimeout(t.Context(), Patience)
		defer cancel()
		answer, err := home.Ask(ctx, id(lender), &questions.Question{Attempt: attempt, Feed: feed})
		meshtest.Must(t, ctx.Err())
		return answer, err
	}
	answer, err := ask(&questions.Feed{Data: make([]byte, questions.MaxPart)})
	if err != nil || peer.ID(answer.Data) != id(home) || answer.Size != questions.MaxPart {
		t.Errorf("the largest question gets %+v, %v", answer, err)
	}
	if _, err := ask(nil); fmt.Sprint(err) != "no such attempt" {
		t.Errorf("the lender's error arrives as %v", err)
	}
	if _, err := ask(&questions.Feed{Data: make([]byte, questionBytes)}); err == nil {
		t.Error("a question over the limit was answered")
	}
}

func TestCallsCarryBytesBothWaysAndAreBounded(t *testing.T) {
	home, lender := pair(t, Options{Accept: func(_ peer.ID, of job.AttemptID, conn net.Conn) {
		defer conn.Close()
		if of == attempt {
			_, _ = io.Copy(conn, conn)
		}
	}})
	var calls []net.Conn
	for range maxCalls {
		conn, err := lender.Call(t.Context(), id(home), attempt)
		meshtest.Must(t, err)
		calls = append(calls, conn)
	}
	_, err := io.WriteString(calls[0], "echo")
	meshtest.Must(t, err)
	if echo, _ := io.ReadAll(io.LimitReader(calls[0], 4)); string(echo) != "echo" {
		t.Errorf("the home said %q", echo)
	}
	if _, err := lender.Call(t.Context(), id(home), attempt); err == nil {
		t.Error("a call over the limit was taken")
	}
	for _, conn := range calls {
		meshtest.Must(t, conn.Close())
	}
	meshtest.Await(t, "closed calls count no more", func() bool { return home.calls.Add(id(lender), 0) == 0 })
}
